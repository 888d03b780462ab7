#include "compiler/onnx/operators/standard/image/windows.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

AutoPad autoPadOf(const OnnxNode& node) {
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::NotSet},
                                           {"", AutoPad::NotSet},
                                           {"VALID", AutoPad::Valid},
                                           {"SAME_UPPER", AutoPad::SameUpper},
                                           {"SAME_LOWER", AutoPad::SameLower}});
}

int spatialRankOf(Value x) {
  if (x.rank() < 3) fail("the input is {}, but needs at least three axes", x.type().text());
  return x.rank() - 2;
}

Extents listOf(const OnnxNode& node, std::string_view name, int count, int64_t fallback) {
  Extents list = node.integers(name);
  if (list.empty()) list.assign(count, fallback);
  if (std::ssize(list) != count) {
    fail("attribute \"{}\" has {} entries, not {}", name, list.size(), count);
  }
  return list;
}

Sliding declaredSliding(const OnnxNode& node, int rank) {
  Sliding sliding{listOf(node, "strides", rank, 1), listOf(node, "dilations", rank, 1),
                  Shape(rank, 0), Shape(rank, 0)};
  if (std::ranges::min(sliding.strides) < 1 || std::ranges::min(sliding.dilations) < 1) {
    fail("strides and dilations must be positive");
  }
  if (autoPadOf(node) != AutoPad::NotSet) return sliding;
  const Extents pads = listOf(node, "pads", 2 * rank, 0);
  if (std::ranges::min(pads) < 0) fail("pads must not be negative");
  sliding.padBefore.assign(pads.begin(), pads.begin() + rank);
  sliding.padAfter.assign(pads.begin() + rank, pads.end());
  return sliding;
}

Sliding slidingOf(const OnnxNode& node, Value x, const Shape& kernel) {
  const int rank = spatialRankOf(x);
  if (std::ssize(kernel) != rank) {
    fail("a kernel of {} axes doesn't suit the input {}", kernel.size(), x.type().text());
  }
  Sliding sliding = declaredSliding(node, rank);
  const AutoPad mode = autoPadOf(node);
  if (mode != AutoPad::SameUpper && mode != AutoPad::SameLower) return sliding;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim extent = x.dim(axis + 2);
    const int64_t stride = sliding.strides[axis];
    const Dim reach = (kernel[axis] - 1) * sliding.dilations[axis] + 1;
    const Dim total = maxOf(0, (ceilDivide(extent, stride) - 1) * stride + reach - extent);
    const Dim half = floorDivide(total, 2);
    sliding.padBefore[axis] = mode == AutoPad::SameUpper ? half : total - half;
    sliding.padAfter[axis] = total - sliding.padBefore[axis];
  }
  return sliding;
}

Value alongChannels(Builder& b, Value vector, Value x) {
  Shape shape(x.rank(), 1);
  shape[1] = x.dim(1);
  return reshape(b, vector, shape);
}

}  // namespace rlx::compiler
