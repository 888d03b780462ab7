// Changes of element type.
#include <limits>

#include "compiler/compose/widened_float.h"
#include "compiler/error.h"
#include "compiler/ir/float16.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

enum class Rounding : uint8_t { Up, Down, Nearest };

/// Rounds to a power of two by clearing the mantissa. In float64 no float32 is denormal.
Value roundToPowerOfTwo(Builder& b, Value x, Rounding rounding) {
  constexpr int64_t kExponentUnit = int64_t{1} << (std::numeric_limits<double>::digits - 1);
  const Value wide = cast(b, x, ElementType::Float64);
  Value bits = b.add(Bitcast{ElementType::Int64}, {wide});
  if (rounding == Rounding::Nearest) bits = add(b, bits, dimScalar(b, kExponentUnit / 2));
  bits = applyFunction(b, Function::And, {bits, dimScalar(b, -kExponentUnit)});
  const Value power = b.add(Bitcast{ElementType::Float64}, {bits});
  return where(b, applyFunction(b, Function::IsNan, {wide}), wide, power);
}

Value infinitiesToNan(Builder& b, Value x) {
  using Limits = std::numeric_limits<double>;
  const Value wide = widenedFloat(b, x);
  const Value size = applyFunction(b, Function::Abs, {wide});
  return where(b, equal(b, size, scalarLike(b, Limits::infinity(), wide)),
               scalarLike(b, Limits::quiet_NaN(), wide), wide);
}

Value convert(const OnnxNode& node, Builder& b, ElementType to) {
  Value x = node.input(0);
  const bool saturates = node.flag("saturate", true);
  const auto rounding = node.choice<Rounding>(
      "round_mode",
      {{"up", Rounding::Up}, {"down", Rounding::Down}, {"nearest", Rounding::Nearest}});
  if (x.element() == to) return x;
  if (to == ElementType::String || (isString(x) && !isFloat(to))) return convertStrings(b, x, to);
  if (isString(x)) x = convertStrings(b, x, ElementType::Float64);
  if (to == ElementType::Float8E8m0 && rounding != Rounding::Up) {
    x = roundToPowerOfTwo(b, x, rounding);
  }
  const bool isFloat8 = isFloat(to) && traitsOf(to).bits == 8;
  if (!isFloat8 || !saturates) return roundedCast(b, x, to);
  // Before opset 24 these two types saturate only finite numbers.
  const bool isFnuz = to == ElementType::Float8E4m3fnuz || to == ElementType::Float8E5m2fnuz;
  if (isFnuz && node.opset() < 24 && isFloat(x.element())) x = infinitiesToNan(b, x);
  return b.add(Elementwise{Function::SaturatingCast, to}, {x});
}

Value importCast(const OnnxNode& node, Builder& b) {
  return convert(node, b, node.elementType("to"));
}

Value importCastLike(const OnnxNode& node, Builder& b) {
  return convert(node, b, node.input(1).element());
}

Value importBitCast(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const ElementType to = node.elementType("to");
  if (traitsOf(to).bits != traitsOf(x.element()).bits) {
    fail("{} and {} differ in width", nameOf(x.element()), nameOf(to));
  }
  if (to != ElementType::Bool) return b.add(Bitcast{to}, {x});
  // Kernels rely on true being 1.
  return cast(b, b.add(Bitcast{ElementType::Uint8}, {x}), to);
}

}  // namespace

OperatorTable castOperators() {
  return {
      {kOnnxDomain, "BitCast", importBitCast},
      {kOnnxDomain, "Cast", importCast},
      {kOnnxDomain, "CastLike", importCastLike},
  };
}

}  // namespace rlx::compiler
