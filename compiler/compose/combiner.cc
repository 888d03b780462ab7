#include "compiler/compose/combiner.h"

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Values withOneShape(Builder& b, Values operands) {
  const Value first = operands.front();
  for (Value& operand : operands) {
    if (operand.rank() != first.rank()) {
      fail("{} and {} must have one shape", first.type().text(), operand.type().text());
    }
    for (int axis = 0; axis < first.rank(); ++axis) {
      b.require(isEqual(operand.dim(axis), first.dim(axis)),
                "its tensors must have one shape, but have extents {} and {} on axis {}",
                {first.dim(axis), operand.dim(axis), axis});
    }
    operand = reshape(b, operand, first.shape());
  }
  return operands;
}

Value asIndices(Builder& b, Value integers) {
  const ElementType element = integers.element();
  if (!isInteger(element)) fail("indices must be integers, not {}", nameOf(element));
  if (element == ElementType::Uint64) {
    integers = minimum(b, integers, dimScalar(b, kMaxExtent, element));
  }
  return cast(b, integers, ElementType::Int64);
}

Values sliceEach(Builder& b, Values tensors, int axis, Dim start, Dim extent, Dim step) {
  for (Value& tensor : tensors) tensor = sliceAxis(b, tensor, axis, start, extent, step);
  return tensors;
}

}  // namespace rlx::compiler
