#include "compiler/stablehlo/array.h"

#include "compiler/compose/combiner.h"
#include "compiler/error.h"
#include "compiler/ir/float16.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::stablehlo {
namespace {

Value partAt(Builder& b, Value pairs, int position) {
  return squeeze(b, sliceAxis(b, pairs, -1, position, 1), -1);
}

/// The tensor that `part` may have been cut from by `partAt`, or null.
Value pairsBehind(Value part) {
  if (producedBy<Reshape>(part) == nullptr) return {};
  const Value cut = part.producer()->operand(0);
  if (producedBy<Slice>(cut) == nullptr) return {};
  const Value pairs = cut.producer()->operand(0);
  return pairs.rank() == part.rank() + 1 && pairs.dim(-1) == 2 ? pairs : Value();
}

}  // namespace

Array eachPart(const Array& x, const std::function<Value(Value)>& function) {
  const Value real = function(x.real);
  return {real, x.isComplex() ? function(x.imaginary) : Value()};
}

Array eachPart(const Array& x, const Array& y, const std::function<Value(Value, Value)>& function) {
  if (x.isComplex() != y.isComplex()) fail("one of its operands is complex, and another is not");
  const Value real = function(x.real, y.real);
  return {real, x.isComplex() ? function(x.imaginary, y.imaginary) : Value()};
}

Values partsOf(const Arrays& arrays) {
  Values parts;
  for (const Array& array : arrays) {
    parts.push_back(array.real);
    if (array.isComplex()) parts.push_back(array.imaginary);
  }
  return parts;
}

Arrays fromParts(const Values& parts, const Arrays& like) {
  if (parts.size() != partsOf(like).size()) {
    fail("its tensors differ in number, or in which of them are complex");
  }
  Arrays arrays;
  auto next = parts.begin();
  for (const Array& model : like) {
    Array& array = arrays.emplace_back(*next++);
    if (model.isComplex()) array.imaginary = *next++;
  }
  return arrays;
}

Value interleaved(Builder& b, const Array& x) {
  if (!x.isComplex()) return x.real;
  if (const Value pairs = pairsBehind(x.real); pairs && deinterleaved(b, pairs) == x) return pairs;
  return concat(b, {unsqueeze(b, x.real, -1), unsqueeze(b, x.imaginary, -1)}, -1);
}

Array deinterleaved(Builder& b, Value pairs) {
  b.require(isEqual(pairs.dim(-1), 2), "a complex number has 2 parts, not {}", {pairs.dim(-1)});
  return {partAt(b, pairs, 0), partAt(b, pairs, 1)};
}

Array converted(Builder& b, const Array& x, ElementType element, bool isComplex) {
  const auto convert = [&](Value part) {
    return part.element() == element ? part : roundedCast(b, part, element);
  };
  const Value real = convert(x.real);
  if (!isComplex) return real;
  return {real, x.isComplex() ? convert(x.imaginary) : zeros(b, {element}, x.shape()).real};
}

Array zeros(Builder& b, const TensorType& type, const Shape& shape) {
  const Value zero = broadcastTo(b, scalar(b, 0, type.element), shape);
  return {zero, type.isComplex ? zero : Value()};
}

Value distinctPart(Builder& b, Value value) {
  if (producedBy<Broadcast>(value) != nullptr) return value.producer()->operand(0);
  const Tensor* tensor = constantOf(value);
  if (tensor == nullptr) return value;
  const Tensor distinct = tensor->withoutRepeats();
  return distinct.count() == tensor->count() ? value : constant(b, distinct);
}

bool agreeButForOnes(Shape first, Shape second) {
  std::erase(first, Dim(1));
  std::erase(second, Dim(1));
  return first == second;
}

Arrays withOneShape(Builder& b, const Arrays& arrays) {
  if (arrays.empty()) fail("it has no operands");
  return fromParts(compiler::withOneShape(b, partsOf(arrays)), arrays);
}

}  // namespace rlx::compiler::stablehlo
