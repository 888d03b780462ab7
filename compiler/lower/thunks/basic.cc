// Lowers views to strides, assembly to copies, and the bridges between tensors and Dims.
#include <optional>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/views.h"
#include "compiler/lower/thunks/dynamic_slices.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {
namespace {

View reshaped(const Node& node, Lowering& lowering) {
  const Type& type = node.result().type();
  const View source = lowering.input(node.operand(0));
  if (!satisfies(source, Layout::Dense)) {
    if (const auto strides = reshapedStrides(source.shape, source.strides, type.shape)) {
      return {source.buffer, type.element, type.shape, *strides, source.offset};
    }
  }
  const View dense = lowering.input(node.operand(0), Layout::Dense);
  return denseView(dense.buffer, type, dense.offset);
}

}  // namespace

void lowerPrimitive(const Node& /*node*/, const Constant& /*op*/, Lowering& /*lowering*/) {
  // It becomes weights where it is used.
}

void lowerPrimitive(const Node& node, const Reshape& /*op*/, Lowering& lowering) {
  lowering.define(node.result(), reshaped(node, lowering));
}

void lowerPrimitive(const Node& node, const Transpose& op, Lowering& lowering) {
  View view = lowering.input(node.operand(0));
  view.strides = permute(view.strides, op.permutation);
  view.shape = node.result().shape();
  lowering.define(node.result(), view);
}

void lowerPrimitive(const Node& node, const Slice& op, Lowering& lowering) {
  View view = lowering.input(node.operand(0));
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Dim extent = node.result().dim(axis);
    // The step of a single position is never taken, and may be too large to multiply by.
    view = view.sliced(axis, op.starts[axis], extent, extent == 1 ? 1 : op.steps[axis]);
  }
  lowering.define(node.result(), view);
}

void lowerPrimitive(const Node& node, const Broadcast& /*op*/, Lowering& lowering) {
  View view = lowering.input(node.operand(0));
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == node.result().dim(axis)) continue;
    view.strides[axis] = select(isEqual(view.shape[axis], 1), 0, view.strides[axis]);
  }
  view.shape = node.result().shape();
  lowering.define(node.result(), view);
}

void lowerPrimitive(const Node& node, const Bitcast& op, Lowering& lowering) {
  View view = lowering.input(node.operand(0));
  view.shape = node.result().shape();
  view.element = op.element;
  lowering.define(node.result(), view);
}

void lowerPrimitive(const Node& node, const Concat& op, Lowering& lowering) {
  const View whole = lowering.output(node.result(), Layout::Any);
  Dim start = 0;
  for (const Value part : node.operands) {
    lowering.copy(lowering.input(part), whole.sliced(op.axis, start, part.dim(op.axis)));
    start = start + part.dim(op.axis);
  }
}

void lowerPrimitive(const Node& node, const Pad& op, Lowering& lowering) {
  const View x = lowering.input(node.operand(0));
  const View fill = lowering.input(node.operand(1));
  // Each axis in turn has its two borders filled, and is then narrowed to the interior.
  View rest = lowering.output(node.result(), Layout::Any);
  for (int axis = 0; axis < x.rank(); ++axis) {
    lowering.copy(fill, rest.sliced(axis, 0, op.before[axis]));
    lowering.copy(fill, rest.sliced(axis, op.before[axis] + x.shape[axis], op.after[axis]));
    rest = rest.sliced(axis, op.before[axis], x.shape[axis]);
  }
  lowering.copy(x, rest);
}

void lowerPrimitive(const Node& node, const UpdateSlice& op, Lowering& lowering) {
  const View update = updateApartFromTarget(node, lowering);
  View block = lowering.outputFrom(node.result(), 0);
  for (int axis = 0; axis < block.rank(); ++axis) {
    block = block.sliced(axis, op.starts[axis], update.shape[axis]);
  }
  lowering.copy(update, block);
}

void lowerPrimitive(const Node& node, const DimValues& op, Lowering& lowering) {
  const OperandOffset target = lowering.write(lowering.output(node.result(), Layout::Dense));
  lowering.emit(
      fb::CreateWriteDims(lowering.flatBuffer(), lowering.expressions(op.values), target));
}

void lowerPrimitive(const Node& node, const ReadDims& op, Lowering& lowering) {
  const OperandOffset source = lowering.read(lowering.input(node.operand(0), Layout::Dense));
  lowering.emit(fb::CreateReadDims(lowering.flatBuffer(), source, lowering.symbols(op.symbols)));
}

void lowerPrimitive(const Node& /*node*/, const Check& op, Lowering& lowering) {
  lowering.check(op.requirement);
}

void lowerPrimitive(const Node& node, const Unfilled& /*op*/, Lowering& lowering) {
  lowering.output(node.result(), Layout::Dense);
}

void lowerPrimitive(const Node& node, const Iota& /*op*/, Lowering& lowering) {
  const View target = lowering.output(node.result(), Layout::Dense);
  lowering.emit(fb::CreateIota(lowering.flatBuffer(), lowering.write(target)));
}

}  // namespace rlx::compiler
