// Operators that make a tensor from a few numbers.
#include <cmath>

#include "compiler/compose/widened_float.h"
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Value importConstant(const OnnxNode& node, Builder& b) {
  if (node.has("value")) return constant(b, node.tensor("value"));
  if (node.has("sparse_value")) return constant(b, node.tensor("sparse_value"));
  if (node.has("value_int")) return dimScalar(b, node.integer("value_int"));
  if (node.has("value_ints")) return dimVector(b, shapeOf(node.integers("value_ints")));
  if (node.has("value_float")) return scalar(b, node.real("value_float"), ElementType::Float32);
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return constant(b, Tensor::fromDoubles(ElementType::Float32, {std::ssize(values)}, values));
  }
  if (node.has("value_string")) return stringScalar(b, node.word("value_string"));
  if (node.has("value_strings")) return constant(b, stringVector(node.words("value_strings")));
  fail("it has no value");
}

Value importConstantOfShape(const OnnxNode& node, Builder& b) {
  Shape shape = inputDims(node, b, 0);
  for (Dim& extent : shape) extent = asExtent(b, extent);
  const Value fill =
      node.has("value") ? constant(b, node.tensor("value")) : scalar(b, 0, ElementType::Float32);
  return broadcastTo(b, asScalar(b, fill, "its value"), shape);
}

/// The integer that a float scalar is known to hold. Exporters cast a size to float for `arange`,
/// and the result's length should still be that size.
std::optional<Dim> wholeNumberIn(Value value) {
  if (const std::optional<double> known = splatOf(value)) {
    const bool isWhole = std::abs(*known) < kMaxExtent && *known == std::floor(*known);
    return isWhole ? std::optional<Dim>(static_cast<int64_t>(*known)) : std::nullopt;
  }
  while (producedBy<Reshape>(value) != nullptr) value = value.producer()->operands.front();
  const Node* conversion = appliedBy(value, Function::Cast);
  if (conversion == nullptr || value.element() != computeTypeOf(value.element())) return {};
  const std::optional<Shape> dims = knownDims(conversion->operands.front());
  return dims ? std::optional(dims->front()) : std::nullopt;
}

Dim stepsBetween(Builder& b, Dim start, Dim limit, Dim delta) {
  b.require(negation(isEqual(delta, 0)), "its delta is 0");
  return asExtent(b, maxOf(ceilDivide(limit - start, delta), 0));
}

Dim floatRangeLength(Builder& b, Value start, Value limit, Value delta) {
  const std::optional<Dim> first = wholeNumberIn(start);
  const std::optional<Dim> last = wholeNumberIn(limit);
  const std::optional<Dim> step = wholeNumberIn(delta);
  if (first && last && step) {
    const int64_t exact = start.element() == ElementType::Float64 ? kMaxExtent : int64_t{1} << 24;
    for (const Dim bound : {*first, *last, *step}) {
      if (bound.isConstant()) continue;
      b.require(both(isAtMost(-exact, bound), isAtMost(bound, exact)),
                "the size {} is too large for a float to hold exactly", {bound});
    }
    return stepsBetween(b, *first, *last, *step);
  }
  const Value span =
      cast(b, subtract(b, widenedFloat(b, limit), widenedFloat(b, start)), ElementType::Float64);
  const Value quotient = divide(b, span, cast(b, delta, ElementType::Float64));
  const Value steps = cast(b, applyFunction(b, Function::Ceil, {quotient}), ElementType::Int64);
  return asExtent(b, maxOf(readDims(b, steps).front(), 0));
}

Value importRange(const OnnxNode& node, Builder& b) {
  const Value start = scalarInput(node, b, 0);
  const Value limit = scalarInput(node, b, 1);
  const Value delta = scalarInput(node, b, 2);
  TypeRule::requireElement(limit, start.element());
  TypeRule::requireElement(delta, start.element());
  const Dim length = isFloat(start.element())
                         ? floatRangeLength(b, start, limit, delta)
                         : stepsBetween(b, readDims(b, start).front(), readDims(b, limit).front(),
                                        readDims(b, delta).front());
  const Value first = widenedFloat(b, start);
  const Value offsets =
      multiply(b, cast(b, iota(b, length), first.element()), widenedFloat(b, delta));
  return cast(b, add(b, offsets, first), start.element());
}

}  // namespace

OperatorTable generatorOperators() {
  return {
      {kOnnxDomain, "Constant", importConstant},
      {kOnnxDomain, "ConstantOfShape", importConstantOfShape},
      {kOnnxDomain, "Range", importRange},
  };
}

}  // namespace rlx::compiler
