#include "compiler/onnx/operators/rlx/regions/operands.h"

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/operators/standard/image/windows.h"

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

Reduced reducedInputs(const OnnxNode& node, Builder& b) {
  const Values inputs = node.inputs();
  const auto count = std::ssize(inputs) / 2;
  if (inputs.size() % 2 != 0) {
    fail("it has {} inputs, but takes tensors and then an initial value for each", inputs.size());
  }
  Reduced reduced{.tensors = withOneShape(b, {inputs.begin(), inputs.begin() + count})};
  for (int64_t index = 0; index < count; ++index) {
    reduced.initials.push_back(scalarInput(node, b, count + index));
    TypeRule::requireElement(reduced.initials.back(), inputs[index].element());
  }
  return reduced;
}

Extents boundedList(const OnnxNode& node, std::string_view name, int count, int64_t fallback,
                    int64_t least) {
  Extents entries = listOf(node, name, count, fallback);
  for (const int64_t entry : entries) {
    if (entry >= least && entry <= kMaxExtent) continue;
    fail("its attribute \"{}\" holds {}, which is outside [{}, 2^40]", name, entry, least);
  }
  return entries;
}

Values sliceEach(Builder& b, Values tensors, int axis, Dim start, Dim extent, Dim step) {
  for (Value& tensor : tensors) tensor = sliceAxis(b, tensor, axis, start, extent, step);
  return tensors;
}

}  // namespace rlx::compiler
