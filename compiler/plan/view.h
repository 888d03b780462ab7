#pragma once

#include <cstdint>

#include "compiler/ir/value.h"

namespace rlx::compiler {

using BufferId = uint32_t;

/// Where a tensor lies. The offset and strides count elements.
struct View {
  BufferId buffer = 0;
  ElementType element = ElementType::Float32;
  Shape shape;
  Shape strides;
  Dim offset;

  int rank() const { return static_cast<int>(shape.size()); }
  Type type() const { return {element, shape}; }
  bool operator==(const View&) const = default;

  /// `extent` positions along `axis`, from `start` on, `step` apart.
  View sliced(int axis, Dim start, Dim extent, Dim step = 1) const;
  View reversed(int axis) const { return sliced(axis, shape[axis] - 1, shape[axis], -1); }
};

/// The strides that a thunk accepts, from the loosest to the strictest.
enum class Layout : uint8_t {
  Any,
  UnitColumns,  ///< The last axis has stride 1.
  Rows,         ///< Also, the other axes merge into evenly spaced rows.
  Dense,
};

View denseView(BufferId buffer, const Type& type, Dim offset = 0);
bool satisfies(const View& view, Layout layout);
/// Whether they show the same memory at each position.
bool showSameElements(const View& a, const View& b);
Dim bytesOf(const Type& type);

}  // namespace rlx::compiler
