#include "compiler/onnx/graph/dim_lists.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Shape inputDims(const OnnxNode& node, Builder& b, size_t index) {
  const Value list = node.input(index);
  if (!list.count().isConstant()) node.failNotConstant(index, "the result's rank");
  return readDims(b, list);
}

Dim inputDim(const OnnxNode& node, Builder& b, size_t index) {
  return readDims(b, scalarInput(node, b, index)).front();
}

std::optional<Shape> attributeOrInputDims(const OnnxNode& node, Builder& b, std::string_view name,
                                          size_t index, int inputSince) {
  if (node.opset() < inputSince) {
    return node.has(name) ? std::optional(shapeOf(node.integers(name))) : std::nullopt;
  }
  return node.hasInput(index) ? std::optional(inputDims(node, b, index)) : std::nullopt;
}

Value scalarInput(const OnnxNode& node, Builder& b, size_t index) {
  return asScalar(b, node.input(index), text("its input {}", index));
}

Shape normalizeAxisDims(Builder& b, const Shape& axes, int rank) {
  Shape normalized;
  for (const Dim given : axes) {
    b.require(both(isAtMost(-rank, given), isLess(given, rank)),
              "axis {} is out of range for rank {}", {given, rank});
    const Dim axis = select(isLess(given, 0), given + rank, given);
    for (const Dim earlier : normalized) {
      b.require(negation(isEqual(axis, earlier)), "axis {} is listed twice", {axis});
    }
    normalized.push_back(axis);
  }
  return normalized;
}

Shape spreadOverAxes(const Shape& axes, const Shape& values, int rank, Dim fallback) {
  if (values.size() != axes.size())
    fail("it has {} values for {} axes", values.size(), axes.size());
  Shape spread(rank, fallback);
  for (int axis = 0; axis < rank; ++axis) {
    for (size_t entry = 0; entry < axes.size(); ++entry) {
      spread[axis] = select(isEqual(axes[entry], axis), values[entry], spread[axis]);
    }
  }
  return spread;
}

Shape leadingAxes(size_t count) {
  Shape axes;
  while (axes.size() < count) axes.emplace_back(std::ssize(axes));
  return axes;
}

}  // namespace rlx::compiler
