#include "kernels/cpu/dense/line/shape.h"

#include <algorithm>

#include "kernels/cpu/dense/packing.h"

namespace rlx::cpu {
namespace {

/// The time that a weight takes, if so many rows share it.
double weightCost(int64_t rows) {
  constexpr int64_t kReadCost = 10;  // From memory, while the products run.
  constexpr int64_t kStallCost = 3;  // The part of that which they don't hide.
  return static_cast<double>(std::max(rows + kStallCost, kReadCost));
}

}  // namespace

std::optional<LineShape> asLines(const ConvolutionShape& shape) {
  const auto& axes = shape.window.axes;
  const FilterShape& filter = shape.filter;
  if (shape.window.outputPixels() == 0) return {};
  if (filter.groups != 1 || filter.groupInputs < kPanelColumns || shape.x.channel != 1) return {};
  const auto along = std::ranges::max_element(axes, {}, &WindowAxis::kernel) - axes.begin();
  LineShape line{.lines = 1,
                 .axis = axes[along],
                 .inputs = filter.inputs(),
                 .outputs = filter.outputs(),
                 .pixelStride = shape.x.axes[along],
                 .yStride = shape.yStride};
  const auto addLines = [&](int64_t count, int64_t stride) {
    if (line.lines == 1) line.lineStride = stride;
    const bool isEven = count == 1 || stride == line.lines * line.lineStride;
    line.lines *= count;
    return isEven;
  };
  for (int index = kWindowAxes - 1; index >= 0; --index) {
    const WindowAxis& other = axes[index];
    if (index == along || other.isTrivial()) continue;
    if (other.kernel != 1 || other.stride != 1 || other.padBefore != 0 ||
        other.input != other.output) {
      return {};
    }
    if (index < along && !addLines(other.input, shape.x.axes[index])) return {};
  }
  if (!addLines(shape.window.batch, shape.x.image)) return {};
  // Under the axes that follow, neighbouring taps lie so many pixels further apart.
  for (auto index = along + 1; index < kWindowAxes; ++index) {
    const int64_t count = axes[index].input;
    if (count == 1) continue;
    if (line.pixelStride != count * shape.x.axes[index]) return {};
    line.pixelStride = shape.x.axes[index];
    for (int64_t* size :
         {&line.axis.input, &line.axis.output, &line.axis.dilation, &line.axis.padBefore}) {
      if (__builtin_mul_overflow(*size, count, size)) return {};
    }
  }
  if (line.taps() < 2 || (line.axis.stride > 1 && line.axis.dilation > 1)) return {};
  return line;
}

bool LineTile::suits(const LineShape& shape) const {
  return inputs % 2 == 0 && points % 2 == 0 && inputs >= 4 && inputs <= points &&
         points <= kMostPoints && shape.axis.stride <= kMostPixels / inputs && outputs(shape) > 1;
}

int64_t LineTile::countInLine(const LineShape& shape) const {
  const WindowAxis& axis = shape.axis;
  const int64_t band = outputs(shape) * axis.dilation;
  return axis.output / band * axis.dilation + std::min(axis.dilation, axis.output % band);
}

double directCost(const LineShape& shape) {
  return static_cast<double>(packedElements(shape.axis.kernel * shape.inputs, shape.outputs)) *
         weightCost(shape.lines * shape.axis.output);
}

double tiledCost(const LineShape& shape, LineTile tile) {
  constexpr int64_t kMoveCost = 10;  // Of a number that a transform reads or writes.
  const int64_t tiles = shape.lines * tile.countInLine(shape);
  const auto transform = [&](int64_t pixels, int64_t channels) {
    return static_cast<double>(channels) *
           static_cast<double>(pixels * tile.pairs() + kMoveCost * (pixels + tile.points));
  };
  return static_cast<double>(tile.points) *
             static_cast<double>(packedElements(shape.depth(), shape.outputs)) * weightCost(tiles) +
         static_cast<double>(tiles) * (transform(tile.inputs, shape.depth()) +
                                       transform(tile.outputs(shape), shape.outputs));
}

}  // namespace rlx::cpu
