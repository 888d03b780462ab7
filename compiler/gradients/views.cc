// Gradients of the primitives that only rearrange elements: views and assembly.
#include "compiler/ir/ops/views.h"

#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler::gradients {
namespace {

Value blockOf(Builder& b, Value x, const Shape& starts, const Shape& shape) {
  return b.add(Slice{starts, Shape(x.rank(), 1), shape}, {x});
}

/// x with zeros in the place of the block that `like` would fill.
Value withoutBlock(Builder& b, Value x, const Shape& starts, Value like) {
  return updateSlice(b, x, filledLike(b, 0, like), starts);
}

Values mappedStarts(const Step& step, const std::vector<int>& axes, size_t firstStart) {
  Values starts(step.node().operand(0).rank());
  for (const int axis : axes) starts[axis] = step.operand(firstStart++);
  return starts;
}

}  // namespace

void reversePrimitive(Step& step, const Reshape& /*op*/) {
  step.pass(0, step.gradient());
}

void reversePrimitive(Step& step, const Transpose& op) {
  step.pass(0, transpose(step.builder(), step.gradient(), inverse(op.permutation)));
}

void reversePrimitive(Step& step, const Broadcast& /*op*/) {
  step.passSummed(0, step.gradient());
}

/// The gradient is first made a block of neighbouring elements, axis by axis.
void reversePrimitive(Step& step, const Slice& op) {
  Builder& b = step.builder();
  const Value sum = step.sum(0);
  Value block = step.gradient();
  Shape starts = op.starts;
  for (int axis = 0; axis < block.rank(); ++axis) {
    const Dim extent = op.shape[axis];
    if (op.steps[axis] == -1) {
      block = sliceAxis(b, block, axis, extent - 1, extent, -1);
      starts[axis] = starts[axis] + 1 - extent;
    } else if (op.steps[axis] != 1 && extent != 1) {
      const Value offsets = multiply(b, iota(b, extent), dimScalar(b, op.steps[axis]));
      Type spread = block.type();
      spread.shape[axis] = sum.dim(axis);
      block = addAtIndices(b, filled(b, 0, spread), add(b, offsets, dimScalar(b, starts[axis])),
                           block, axis);
      starts[axis] = 0;
    }
    // An empty slice may start anywhere.
    starts[axis] = select(isEqual(extent, 0), 0, starts[axis]);
  }
  if (block.shape() == sum.shape()) {
    step.pass(0, block);
    return;
  }
  block = add(b, blockOf(b, sum, starts, block.shape()), block);
  step.setSum(0, updateSlice(b, sum, block, starts));
}

void reversePrimitive(Step& step, const Concat& op) {
  Dim start = 0;
  for (size_t index = 0; index < step.node().operands.size(); ++index) {
    const Dim extent = step.node().operand(index).dim(op.axis);
    step.pass(index, sliceAxis(step.builder(), step.gradient(), op.axis, start, extent));
    start = start + extent;
  }
}

void reversePrimitive(Step& step, const Pad& op) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  step.pass(0, blockOf(b, step.gradient(), op.before, x.shape()));
  if (step.needs(1)) step.passSummed(1, withoutBlock(b, step.gradient(), op.before, x));
}

void reversePrimitive(Step& step, const UpdateSlice& op) {
  Builder& b = step.builder();
  const Value update = step.operand(1);
  step.pass(1, blockOf(b, step.gradient(), op.starts, update.shape()));
  if (step.needs(0)) step.pass(0, withoutBlock(b, step.gradient(), op.starts, update));
}

void reversePrimitive(Step& step, const DynamicSlice& op) {
  Builder& b = step.builder();
  const Values starts = mappedStarts(step, op.startAxes, 1);
  const Value sum = step.sum(0);
  const Value block = add(b, dynamicSlice(b, sum, starts, op.shape), step.gradient());
  step.setSum(0, dynamicUpdateSlice(b, sum, block, starts));
}

void reversePrimitive(Step& step, const DynamicUpdateSlice& op) {
  Builder& b = step.builder();
  const Values starts = mappedStarts(step, op.startAxes, 2);
  const Value update = step.operand(1);
  step.pass(1, dynamicSlice(b, step.gradient(), starts, update.shape()));
  if (!step.needs(0)) return;
  step.pass(0, dynamicUpdateSlice(b, step.gradient(), filledLike(b, 0, update), starts));
}

}  // namespace rlx::compiler::gradients
