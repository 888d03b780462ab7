#include "kernels/cpu/dense/line/kernel.h"

#include <algorithm>
#include <cmath>

namespace rlx::cpu {
namespace {

/// A tile ordinarily has up to four times the energy of a window. At this ratio the window's output
/// has lost five bits.
constexpr float kMostEnergyRatio = 4096;
/// A window of zeros has no scale of its own. Counting it so keeps masked sequences of ordinary
/// numbers on the fast path.
constexpr float kEnergyOfZeros = 16;

constexpr int64_t kNearWeights = int64_t{1} << 19;
constexpr int64_t kFewTiles = 24;
constexpr int64_t kMostStepColumns = 128;
/// The output's transform waits for short rows, which the hardware fetches too late.
constexpr int64_t kMostPrefetchedColumns = 64;

/// An odd number of cache lines, so that the points of a tile fall in different cache sets.
int64_t strideFor(int64_t elements) {
  return (divideRoundingUp(elements, kPanelColumns) | 1) * kPanelColumns;
}

void prefetchRows(const float* row, int64_t stride, int64_t rows, int64_t columns) {
  constexpr int64_t kLineFloats = 16;
  for (int64_t index = 0; index < rows; ++index) {
    for (int64_t column = 0; column < columns; column += kLineFloats) {
      __builtin_prefetch(row + index * stride + column, 0, 2);
    }
  }
}

}  // namespace

struct LineKernel::Operands {
  const float* x;
  const float* filter;
  const LineMatrices& matrices;
  float* y;
  const Epilogue& epilogue;
  const float* zeros;  ///< A pixel of padding.
  float* work;         ///< Each worker's points and products.
};

LineKernel::LineKernel(const LineShape& shape, LineTile tile, Isa isa, int workers)
    : shape_(shape),
      tile_(tile),
      tileOutputs_(tile.outputs(shape)),
      tilesInLine_(tile.countInLine(shape)),
      workers_(workers),
      multiply_(blockKernel(isa)),
      transforms_(lineTransforms(isa)) {
  const int64_t tiles = shape.lines * tilesInLine_;
  if (tiles == 0 || shape.outputs == 0) return;
  // Every block of tiles reads all the weights. Small blocks keep their points in cache, which
  // pays only as long as the weights stay near too.
  const bool areWeightsNear = tile.points * shape.depth() * shape.outputs <= kNearWeights;
  tiles_ = splitAtMost(tiles, kTileRows, areWeightsNear ? kFewTiles : kMostBlockTiles);
  shares_ = {.extent = shape.outputs, .unit = kPanelColumns};
  if (workers > 1 && tiledCost(shape, tile) > 2 * kWorkPerTask) {
    // Sharing out columns repeats the input's transform, and sharing out tiles the weights' reads.
    if (tiles_.parts < 2 * workers && shares_.units() >= 4 * workers) {
      shares_.parts = workers;
    } else {
      tiles_.parts = std::min(tiles_.units(), roundUp(tiles_.parts, workers));
    }
  }
  stepColumns_ = std::min(kMostStepColumns, roundUp(shares_.largest(), kPanelColumns));
  pointStride_ = strideFor(tiles_.largest() * shape.depth());
  productStride_ = strideFor(tiles_.largest() * stepColumns_);
}

int64_t LineKernel::scratchBytes() const {
  const int64_t work = workers_ * tile_.points * (pointStride_ + productStride_);
  return (roundUp(shape_.inputs, kPanelColumns) + work) * int64_t{sizeof(float)};
}

void LineKernel::run(const Context& context, const float* x, const float* filter,
                     const LineMatrices& matrices, float* y, const Epilogue& epilogue) const {
  if (tiles_.parts == 0) return;
  auto* zeros = reinterpret_cast<float*>(context.scratch);
  float* work = std::fill_n(zeros, roundUp(shape_.inputs, kPanelColumns), 0.0F);
  const Operands operands{x, filter, matrices, y, epilogue, zeros, work};
  parallelFor(context, tiles_.parts * shares_.parts, [&](int64_t task, int worker) {
    runBlock(operands, tiles_[task / shares_.parts], shares_[task % shares_.parts], worker);
  });
}

LineKernel::Origin LineKernel::originOf(int64_t tile) const {
  const int64_t dilation = shape_.axis.dilation;
  const int64_t number = tile % tilesInLine_;
  const int64_t position = number / dilation * dilation * tileOutputs_ + number % dilation;
  const int64_t left = shape_.axis.output - position;
  return {tile / tilesInLine_, position,
          left >= tileOutputs_ * dilation ? tileOutputs_ : divideRoundingUp(left, dilation)};
}

LineKernel::Target LineKernel::targetOf(const Operands& operands, const Origin& origin,
                                        int64_t column) const {
  const int64_t row = rowOf(origin);
  Target target{operands.y + row * shape_.yStride + column, shape_.yStride * shape_.axis.dilation,
                operands.epilogue.from(row, column)};
  target.epilogue.residualStride *= shape_.axis.dilation;
  return target;
}

void LineKernel::findPixels(const Operands& operands, const Origin& origin, Pixels& pixels) const {
  const WindowAxis axis = shape_.axis;
  const float* line = operands.x + origin.line * shape_.lineStride;
  const int64_t pixelStride = shape_.pixelStride;
  const int64_t count = tile_.inputs * axis.stride;
  int64_t position = axis.positionOf(origin.position, 0);
  for (int64_t index = 0; index < count; ++index, position += axis.dilation) {
    const bool isInside = position >= 0 && position < axis.input;
    pixels[index] = isInside ? line + position * pixelStride : operands.zeros;
  }
}

bool LineKernel::isUneven(const Pixels& pixels, const Origin& origin) const {
  const WindowAxis& axis = shape_.axis;
  const Energies all =
      transforms_.energies(pixels.data(), tile_.inputs * axis.stride, shape_.inputs);
  if (!std::isfinite(all.total)) return true;
  const float least = all.total / kMostEnergyRatio;
  if (all.least >= least) return false;
  for (int64_t output = 0; output < origin.outputs; ++output) {
    const float window =
        transforms_.energies(&pixels[output * axis.stride], axis.kernel, shape_.inputs).total;
    if ((window == 0 ? kEnergyOfZeros : window) < least) return true;
  }
  return false;
}

void LineKernel::runBlock(const Operands& operands, IndexRange tiles, IndexRange columns,
                          int worker) const {
  const WindowAxis& axis = shape_.axis;
  float* points = operands.work + worker * tile_.points * (pointStride_ + productStride_);
  float* products = points + tile_.points * pointStride_;
  std::array<Origin, kMostBlockTiles> origins;
  int64_t count = 0;
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const Origin origin = originOf(tile);
    Pixels pixels;
    findPixels(operands, origin, pixels);
    if (isUneven(pixels, origin)) {
      computeDirectly(operands, origin, columns);
      continue;
    }
    for (int64_t phase = 0; phase < axis.stride; ++phase) {
      transforms_.input({.tile = tile_,
                         .matrix = operands.matrices.input,
                         .pixels = &pixels[phase],
                         .pixelStep = axis.stride,
                         .channels = shape_.inputs,
                         .points = points + count * shape_.depth() + phase * shape_.inputs,
                         .pointStride = pointStride_});
    }
    if (columns.size() <= kMostPrefetchedColumns) {
      const Target target = targetOf(operands, origin, columns.begin);
      const Epilogue& own = target.epilogue;
      prefetchRows(target.y, target.yStride, origin.outputs, columns.size());
      if (own.residual != nullptr) {
        prefetchRows(own.residual, own.residualStride, origin.outputs, columns.size());
      }
    }
    origins[count++] = origin;
  }
  for (int64_t first = columns.begin; first < columns.end; first += stepColumns_) {
    const IndexRange step{first, std::min(columns.end, first + stepColumns_)};
    if (count > 0) multiplyPoints(operands, count, step, points, products);
    for (int64_t index = 0; index < count; ++index) {
      const Target target = targetOf(operands, origins[index], first);
      transforms_.output({.tile = tile_,
                          .matrix = operands.matrices.output,
                          .outputs = tileOutputs_,
                          .storedOutputs = origins[index].outputs,
                          .points = products + index * stepColumns_,
                          .pointStride = productStride_,
                          .channels = step.size(),
                          .y = target.y,
                          .yStride = target.yStride,
                          .epilogue = target.epilogue});
    }
    if (operands.epilogue.finish != nullptr) finish(operands.epilogue, tiles, step, worker);
  }
}

void LineKernel::multiplyPoints(const Operands& operands, int64_t tiles, IndexRange columns,
                                const float* points, float* products) const {
  const int64_t depth = shape_.depth();
  const float* weights = operands.matrices.points;
  std::array<const float*, kMostBlockTiles> rows;
  for (int64_t row = 0; row < tiles; ++row) rows[row] = points + row * depth;
  int64_t offset = 0;
  Block block{.rows = rows.data(),
              .rowCount = tiles,
              .segments = &offset,
              .segmentDepth = depth,
              .b = {weights + columns.begin * depth, depth * kPanelColumns},
              .columns = roundUp(columns.size(), kPanelColumns),
              .y = products,
              .yStride = stepColumns_};
  for (int64_t point = 0; point < tile_.points; ++point) {
    block.upcoming = point + 1 < tile_.points ? block.b.data + packedElements(depth, shape_.outputs)
                                              : weights + columns.end % shape_.outputs * depth;
    multiply_(block);
    offset += pointStride_;
    block.b.data = block.upcoming;
    block.y += productStride_;
  }
}

void LineKernel::computeDirectly(const Operands& operands, const Origin& origin,
                                 IndexRange columns) const {
  const WindowAxis& axis = shape_.axis;
  const int64_t depth = axis.kernel * shape_.inputs;
  const Target target = targetOf(operands, origin, columns.begin);
  Pixels pixels;
  findPixels(operands, origin, pixels);
  Pixels rows;
  const int64_t offset = 0;
  Block block{.rows = rows.data(),
              .rowCount = origin.outputs,
              .segments = &offset,
              .segmentDepth = shape_.inputs,
              .b = {operands.filter + columns.begin * depth, depth * kPanelColumns},
              .columns = columns.size(),
              .y = target.y,
              .yStride = target.yStride};
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    for (int64_t output = 0; output < origin.outputs; ++output) {
      rows[output] = pixels[output * axis.stride + tap];
    }
    block.setDepthStep(target.epilogue, tap == 0, tap + 1 == axis.kernel);
    multiply_(block);
    block.b.data += shape_.inputs * kPanelColumns;
  }
}

void LineKernel::finish(const Epilogue& epilogue, IndexRange tiles, IndexRange columns,
                        int worker) const {
  const int64_t dilation = shape_.axis.dilation;
  for (int64_t tile = tiles.begin; tile < tiles.end;) {
    const Origin origin = originOf(tile);
    const int64_t row = rowOf(origin);
    const int64_t lineEnd = (origin.line + 1) * shape_.axis.output;
    const int64_t inLine = std::min(tiles.end - tile, tilesInLine_ - tile % tilesInLine_);
    const int64_t phase = origin.position % dilation;
    // Whole bands are one range of rows. Part of a band has one for each output of its tiles.
    const bool isWhole = phase == 0 && inLine >= dilation;
    const int64_t count =
        isWhole ? inLine / dilation * dilation : std::min(inLine, dilation - phase);
    for (int64_t output = 0; output < (isWhole ? 1 : origin.outputs); ++output) {
      const int64_t begin = row + output * dilation;
      const int64_t end = std::min(lineEnd, begin + count * (isWhole ? tileOutputs_ : 1));
      epilogue.finishBlock({begin, end}, columns, worker);
    }
    tile += count;
  }
}

}  // namespace rlx::cpu
