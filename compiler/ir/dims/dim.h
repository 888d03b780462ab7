// Symbolic integers, for extents, offsets and strides.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rlx::compiler {

struct Polynomial;
struct Atom;

/// The bounds of int64 stand for "no bound".
inline constexpr int64_t kNoUpperBound = std::numeric_limits<int64_t>::max();
inline constexpr int64_t kNoLowerBound = std::numeric_limits<int64_t>::min();
/// No axis is longer. It lets the huge ends that exporters give Slice simplify away.
inline constexpr int64_t kMaxExtent = int64_t{1} << 40;

struct Range {
  int64_t lower = kNoLowerBound;
  int64_t upper = kNoUpperBound;
};

/// A constant, or an interned canonical polynomial over symbols and functions of Dims. `==` says
/// that two Dims are provably equal; Dims that differ may still be equal at run time. Arithmetic
/// whose constants overflow throws CompileError.
class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}  // Implicit, so that formulas read as such.
  explicit Dim(const Polynomial& polynomial) : polynomial_(&polynomial) {}

  bool isConstant() const { return polynomial_ == nullptr; }
  /// Requires isConstant().
  int64_t constant() const { return constant_; }
  bool isSymbol() const;
  Range range() const;
  /// Null for a constant.
  const Polynomial* polynomial() const { return polynomial_; }
  /// Unique among the non-constant Dims of one context, in order of creation.
  uint32_t id() const;
  /// For people: a long formula is cut short.
  std::string text() const;

  bool operator==(const Dim&) const = default;

 private:
  int64_t constant_ = 0;
  const Polynomial* polynomial_ = nullptr;
};

struct DimHash {
  size_t operator()(Dim dim) const {
    return dim.isConstant() ? std::hash<int64_t>()(dim.constant()) : dim.id() * 0x9E3779B9ULL;
  }
};

/// Owns every Dim made from its symbols, and must outlive them.
class DimContext {
 public:
  DimContext();
  ~DimContext();
  DimContext(const DimContext&) = delete;
  DimContext& operator=(const DimContext&) = delete;

  /// A new symbol, distinct from every other whatever its name. A name that is empty is made up.
  Dim symbol(std::string name, Range range = {0, kMaxExtent});

  struct Tables;

 private:
  std::unique_ptr<Tables> tables_;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
/// Rounds toward minus infinity. Exact division cancels. A divisor of 0 is an error: at once if it
/// is constant, otherwise in the run that uses the result.
Dim floorDivide(Dim a, Dim b);
/// Rounds toward plus infinity.
Dim ceilDivide(Dim a, Dim b);
/// Rounds toward zero.
Dim truncatingDivide(Dim a, Dim b);
/// Has the sign of `b`.
Dim modulo(Dim a, Dim b);
Dim minOf(Dim a, Dim b);
Dim maxOf(Dim a, Dim b);
Dim clamp(Dim value, Dim lowest, Dim highest);
/// The extent that two compatible extents broadcast to. It checks nothing.
Dim broadcastOf(Dim a, Dim b);

// Conditions are Dims that are 0 or 1.
Dim isEqual(Dim a, Dim b);
Dim isLess(Dim a, Dim b);
Dim isAtMost(Dim a, Dim b);
Dim negation(Dim condition);
Dim both(Dim a, Dim b);
Dim either(Dim a, Dim b);
/// Only the chosen side need be computable at run time.
Dim select(Dim condition, Dim whenTrue, Dim whenFalse);

/// The symbols that `dim` depends on, each once, in order of creation.
std::span<const Dim> symbolsOf(Dim dim);

using Shape = std::vector<Dim>;

Dim product(std::span<const Dim> dims);
Shape shapeOf(std::span<const int64_t> extents);
/// Empty unless every Dim is constant.
std::optional<std::vector<int64_t>> constantsOf(std::span<const Dim> dims);
/// As "[batch, 3]".
std::string shapeText(std::span<const Dim> dims);

}  // namespace rlx::compiler
