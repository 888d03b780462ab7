#include "compiler/ir/ops/constants.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "compiler/error.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {
namespace {

/// uint64 is left out, as a Dim can't hold its upper half.
bool holdsDims(ElementType element) {
  return !isFloat(element) && element != ElementType::Uint64 && element != ElementType::String;
}

}  // namespace

Types Constant::infer(TypeRule& /*rule*/) const {
  return {{tensor.type(), shapeOf(tensor.shape())}};
}

void DimValues::fields(Fields& field) const {
  field("values", values);
  field("shape", shape);
  field("element", element);
}

Types DimValues::infer(TypeRule& /*rule*/) const {
  if (!holdsDims(element) || elementCount(shape) != std::ssize(values)) {
    fail("{} dimensions can't make a {} tensor of shape {}", values.size(), nameOf(element),
         shapeText(shapeOf(shape)));
  }
  return {{element, shapeOf(shape)}};
}

Types ReadDims::infer(TypeRule& rule) const {
  TypeRule::requireElement(rule.operand(0), ElementType::Int64);
  rule.unify(rule.operand(0).count(), std::ssize(symbols), "the numbers of values and symbols");
  return {};
}

void Check::fields(Fields& field) const {
  field("condition", requirement.condition);
  field("message", requirement.message);
  field("arguments", requirement.arguments);
}

Types Iota::infer(TypeRule& rule) const {
  rule.require(isAtMost(0, length), "the length {} is negative", {length});
  return {{ElementType::Int64, {length}}};
}

Value Iota::simplify(Builder& b, const Values& /*operands*/, const Type& /*result*/) const {
  constexpr int64_t kMaxStoredLength = int64_t{1} << 16;
  if (!length.isConstant() || length.constant() > kMaxStoredLength) return {};
  Tensor tensor = Tensor::allocate(ElementType::Int64, {length.constant()});
  std::iota(tensor.mutableData<int64_t>(), tensor.mutableData<int64_t>() + tensor.count(), 0);
  return constant(b, tensor);
}

Value constant(Builder& b, Tensor tensor) {
  return b.add(Constant{std::move(tensor)}, {});
}

Value scalar(Builder& b, double value, ElementType element) {
  // What is filled with zeros is filled with empty strings.
  if (element == ElementType::String && value == 0)
    return constant(b, Tensor::allocate(element, {}));
  return constant(b, Tensor::fromDoubles(element, {}, std::array{value}));
}

Value scalarLike(Builder& b, double value, Value like) {
  return scalar(b, value, like.element());
}

Value dimValues(Builder& b, Shape values, Extents shape, ElementType element) {
  if (const auto constants = constantsOf(values)) {
    return constant(b, Tensor::fromIntegers(element, std::move(shape), *constants));
  }
  return b.add(DimValues{std::move(values), std::move(shape), element}, {});
}

Value dimVector(Builder& b, Shape values) {
  const int64_t count = std::ssize(values);
  return dimValues(b, std::move(values), {count});
}

Value dimScalar(Builder& b, Dim value, ElementType element) {
  return cast(b, dimValues(b, {value}, {}), element);
}

Value iota(Builder& b, Dim length) {
  return b.add(Iota{length}, {});
}

const Tensor* constantOf(Value value) {
  const auto* primitive = producedBy<Constant>(value);
  return primitive != nullptr ? &primitive->tensor : nullptr;
}

std::optional<double> splatOf(Value value) {
  const Tensor* tensor = constantOf(value);
  if (tensor == nullptr || tensor->type() == ElementType::String) return {};
  const Tensor distinct = tensor->withoutRepeats();
  if (distinct.count() != 1) return {};
  return distinct.doubles().front();
}

std::optional<Shape> knownDims(Value value) {
  if (const auto* dims = producedBy<DimValues>(value)) return dims->values;
  const Tensor* tensor = constantOf(value);
  if (tensor == nullptr || !holdsDims(tensor->type()) || tensor->count() > kMaxDimValues) return {};
  return shapeOf(tensor->integers());
}

Shape readDims(Builder& b, Value value) {
  if (isFloat(value.element())) fail("{} is given where integers are needed", value.type().text());
  if (std::optional<Shape> known = knownDims(value)) return *known;
  if (const Tensor* tensor = constantOf(value)) return shapeOf(tensor->integers());
  const Dim count = value.count();
  if (count == 0) return {};
  if (!count.isConstant() || count.constant() > kMaxDimValues) {
    fail(
        "a list of sizes or axes, {}, must have a fixed length of at most {}\n"
        "  fix its length with --dim or --shape, or freeze it with --const",
        value.type().text(), kMaxDimValues);
  }
  const Range range = value.element() == ElementType::Bool ? Range{0, 1} : Range{};
  Shape symbols(count.constant());
  std::ranges::generate(symbols, [&] { return b.newSymbol(range); });
  const Value wide = cast(b, value, ElementType::Int64);
  return b.addNodeWithoutResults(ReadDims{symbols}, {wide}).as<ReadDims>()->symbols;
}

}  // namespace rlx::compiler
