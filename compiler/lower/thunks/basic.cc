// Lowers views to strides, assembly to copies, and the bridges between tensors and Dims.
#include <optional>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/views.h"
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

View viewed(const Node& node, Lowering& lowering) {
  if (node.as<Reshape>() != nullptr) return reshaped(node, lowering);
  View view = lowering.input(node.operand(0));
  if (const auto* transpose = node.as<Transpose>()) {
    view.strides = permute(view.strides, transpose->permutation);
  }
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Dim extent = node.result().dim(axis);
    if (const auto* slice = node.as<Slice>()) {
      // The step of a single position is never taken, and may be too large to multiply by.
      view = view.sliced(axis, slice->starts[axis], extent, extent == 1 ? 1 : slice->steps[axis]);
    } else if (node.as<Broadcast>() != nullptr && view.shape[axis] != extent) {
      view.strides[axis] = select(isEqual(view.shape[axis], 1), 0, view.strides[axis]);
    }
  }
  view.shape = node.result().shape();
  view.element = node.result().element();
  return view;
}

void lowerConcat(const Node& node, const Concat& op, Lowering& lowering) {
  const View whole = lowering.output(node.result(), Layout::Any);
  Dim start = 0;
  for (const Value part : node.operands) {
    lowering.copy(lowering.input(part), whole.sliced(op.axis, start, part.dim(op.axis)));
    start = start + part.dim(op.axis);
  }
}

void lowerPad(const Node& node, const Pad& op, Lowering& lowering) {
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

void lowerUpdateSlice(const Node& node, const UpdateSlice& op, Lowering& lowering) {
  const View update = lowering.input(node.operand(1));
  View block = lowering.outputFrom(node.result(), 0);
  for (int axis = 0; axis < block.rank(); ++axis) {
    block = block.sliced(axis, op.starts[axis], update.shape[axis]);
  }
  lowering.copy(update, block);
}

void lowerDimValues(const Node& node, const DimValues& op, Lowering& lowering) {
  const OperandOffset target = lowering.write(lowering.output(node.result(), Layout::Dense));
  lowering.emit(
      fb::CreateWriteDims(lowering.flatBuffer(), lowering.expressions(op.values), target));
}

void lowerReadDims(const Node& node, const ReadDims& op, Lowering& lowering) {
  const OperandOffset source = lowering.read(lowering.input(node.operand(0), Layout::Dense));
  lowering.emit(fb::CreateReadDims(lowering.flatBuffer(), source, lowering.symbols(op.symbols)));
}

}  // namespace

bool lowerBasic(const Node& node, Lowering& lowering) {
  if (isView(node)) {
    lowering.define(node.result(), viewed(node, lowering));
  } else if (const auto* concat = node.as<Concat>()) {
    lowerConcat(node, *concat, lowering);
  } else if (const auto* pad = node.as<Pad>()) {
    lowerPad(node, *pad, lowering);
  } else if (const auto* update = node.as<UpdateSlice>()) {
    lowerUpdateSlice(node, *update, lowering);
  } else if (const auto* values = node.as<DimValues>()) {
    lowerDimValues(node, *values, lowering);
  } else if (const auto* reading = node.as<ReadDims>()) {
    lowerReadDims(node, *reading, lowering);
  } else if (const auto* check = node.as<Check>()) {
    lowering.check(check->requirement);
  } else if (node.as<Unfilled>() != nullptr) {
    lowering.output(node.result(), Layout::Dense);
  } else if (node.as<Iota>() != nullptr) {
    const View target = lowering.output(node.result(), Layout::Dense);
    lowering.emit(fb::CreateIota(lowering.flatBuffer(), lowering.write(target)));
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler
