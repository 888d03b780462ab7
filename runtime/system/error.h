#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "rlx/rlx.h"

namespace rlx::runtime {

/// How every failure travels inside the runtime. The C API turns it into a status.
class Error : public std::exception {
 public:
  Error(rlx_status status, std::string message) : status_(status), message_(std::move(message)) {}

  rlx_status status() const { return status_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Says where it happened. Only the first, innermost, place is kept.
  void locate(std::string_view place);

 private:
  rlx_status status_;
  std::string message_;
  bool located_ = false;
};

/// Throws an Error with a printf-style message.
[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void fail(rlx_status status, const char* format,
                                                             ...);

[[noreturn, gnu::cold]] void failMalformed(const char* expectation);

/// For what the compiler guarantees and a damaged plan may not: `require(a == b, "equal depths")`.
inline void require(bool holds, const char* expectation) {
  if (!holds) failMalformed(expectation);
}

/// As "[2, 3]".
std::string shapeText(std::span<const int64_t> shape);

}  // namespace rlx::runtime
