#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace rlx::fb {
struct Expression;
}

namespace rlx::runtime {

/// Throws unless every argument is an earlier expression, every symbol exists, and nothing is
/// nested deeper than evaluation can afford.
void verifyExpressions(std::span<const fb::Expression> expressions, size_t symbolCount);

/// The current values of a plan's symbols, and of the expressions over them. An expression is
/// evaluated when it is asked for, and remembered until a symbol changes. Never allocates.
class Dims {
 public:
  /// The expressions must have been verified, and outlive this.
  Dims(std::span<const fb::Expression> expressions, size_t symbolCount);

  size_t symbolCount() const { return symbols_.size(); }
  int64_t symbol(uint32_t index) const { return symbols_[index]; }
  void setSymbol(uint32_t index, int64_t value) {
    if (symbols_[index] == value) return;
    symbols_[index] = value;
    ++epoch_;
  }

  /// Empty on overflow or division by zero.
  std::optional<int64_t> tryValue(uint32_t expression);
  /// Throws on overflow or division by zero.
  int64_t value(uint32_t expression);

 private:
  struct Remembered {
    uint64_t epoch = 0;
    std::optional<int64_t> value;
  };

  std::optional<int64_t> evaluate(const fb::Expression& expression);

  std::span<const fb::Expression> expressions_;
  std::vector<int64_t> symbols_;
  std::vector<Remembered> remembered_;
  uint64_t epoch_ = 1;
};

}  // namespace rlx::runtime
