#include "compiler/lower/thunks/line_tiles.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/tensor_values.h"
#include "kernels/cpu/dense/line/toom_cook.h"
#include "kernels/cpu/dense/winograd.h"

namespace rlx::compiler {
namespace {

/// What a weight's room is worth, in multiply-adds. A gain at a guessed length must be larger.
constexpr double kSpaceCost = 6;
constexpr double kSpaceCostOfGuess = 40;
constexpr int64_t kTypicalSide = 28;
/// No tile is chosen differently for more, and products of such extents don't overflow.
constexpr int64_t kLongExtent = 1 << 14;

/// Networks give their narrow layers long sequences, and their wide ones short ones.
int64_t typicalLength(int64_t inputs, int64_t outputs) {
  constexpr int64_t kLayerWork = int64_t{1} << 25;
  return std::clamp<int64_t>(kLayerWork / (inputs * outputs), 1, kLongExtent);
}

std::optional<cpu::LineShape> typicalLines(const Node& node, const Tensor& weights) {
  const Conv& conv = *node.as<Conv>();
  const int rank = conv.sliding.rank();
  const int64_t inputs = weights.shape()[rank];
  const int64_t outputs = weights.shape()[rank + 1];
  const auto extents = std::span(node.result().shape()).subspan(1, rank);
  const bool isSequence = std::ranges::count(extents, Dim(1)) + 1 >= rank;
  const auto typical = [](Dim extent, int64_t guess) {
    return std::min(kLongExtent, std::clamp(guess, extent.range().lower, extent.range().upper));
  };
  cpu::ConvolutionShape shape{.window = {.batch = typical(node.result().dim(0), 1)}};
  std::array<int64_t, cpu::kWindowAxes> sides{1, 1, 1};
  for (int axis = 0; axis < rank; ++axis) {
    const int index = cpu::kWindowAxes - rank + axis;
    if (conv.sliding.dilations[axis] > kLongExtent) return {};
    const bool isPadded = conv.sliding.padBefore[axis] != 0 || conv.sliding.padAfter[axis] != 0;
    sides[index] =
        typical(extents[axis], isSequence ? typicalLength(inputs, outputs) : kTypicalSide);
    shape.window.axes[index] = {.input = sides[index],
                                .output = sides[index],
                                .kernel = weights.shape()[axis],
                                .stride = conv.sliding.strides[axis],
                                .dilation = conv.sliding.dilations[axis],
                                .padBefore = isPadded ? 1 : 0};
  }
  if (conv.groups != 1) return {};
  shape.filter = {shape.window.taps(), 1, inputs, outputs};
  shape.x = {.image = sides[0] * sides[1] * sides[2], .axes = {sides[1] * sides[2], sides[2], 1}};
  return cpu::asLines(shape);
}

}  // namespace

flatbuffers::Offset<fb::LineTiles> lineTilesTable(const Node& node, Lowering& lowering) {
  if (!lowering.options().winograd) return {};
  const Tensor& tensor = *constantOf(node.operand(1));
  const std::optional<cpu::LineShape> shape = typicalLines(node, tensor);
  if (!shape) return {};
  const bool isKnown = product(std::span(node.result().shape()).subspan(1)).isConstant();
  const std::optional<cpu::LineTile> tile =
      cpu::bestLineTile(*shape, isKnown ? kSpaceCost : kSpaceCostOfGuess);
  if (!tile || magnitudesOf(tensor).greatest >= cpu::kWinogradWeightLimit) return {};

  const cpu::ToomCook method(*shape, *tile);
  const int64_t count = tile->points * cpu::packedElements(shape->depth(), shape->outputs);
  const View points = lowering.weights(
      {ElementType::Float32, {count}},
      text("line tiles {} {} ", tile->inputs, shape->axis.stride) + tensor.identity(),
      [=](std::span<std::byte> bytes) {
        method.transformWeights(tensor.dense().data<float>(),
                                reinterpret_cast<float*>(bytes.data()));
      });
  const std::vector<float> inputMatrix = method.inputMatrix();
  const std::vector<float> outputMatrix = method.outputMatrix();
  const OperandOffset weights = lowering.read(points);
  return fb::CreateLineTilesDirect(lowering.flatBuffer(), static_cast<uint8_t>(tile->inputs),
                                   static_cast<uint8_t>(tile->points), &inputMatrix, &outputMatrix,
                                   weights);
}

}  // namespace rlx::compiler
