#include "compiler/plan/view.h"

#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

View View::sliced(int axis, Dim start, Dim extent, Dim step) const {
  View result = *this;
  result.offset = offset + start * strides[axis];
  result.shape[axis] = extent;
  result.strides[axis] = strides[axis] * step;
  return result;
}

View denseView(BufferId buffer, const Type& type, Dim offset) {
  return {buffer, type.element, type.shape, denseStrides(type.shape), offset};
}

bool satisfies(const View& view, Layout layout) {
  if (layout == Layout::Any || view.rank() == 0 || product(view.shape) == 0) return true;
  if (view.shape.back() != 1 && view.strides.back() != 1) return false;
  if (layout == Layout::UnitColumns) return true;
  if (layout == Layout::Dense) {
    return showSameElements(view, denseView(view.buffer, view.type(), view.offset));
  }
  const Shape rows(view.shape.begin(), view.shape.end() - 1);
  return reshapedStrides(rows, view.strides, {product(rows)}).has_value();
}

bool showSameElements(const View& a, const View& b) {
  if (a.buffer != b.buffer || a.offset != b.offset || a.shape != b.shape ||
      elementSize(a.element) != elementSize(b.element)) {
    return false;
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

Dim bytesOf(const Type& type) {
  return product(type.shape) * elementSize(type.element);
}

}  // namespace rlx::compiler
