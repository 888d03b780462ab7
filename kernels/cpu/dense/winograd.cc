#include "kernels/cpu/dense/winograd.h"

#include <algorithm>
#include <array>

namespace rlx::cpu {
namespace {

constexpr int64_t kMaxBlockTiles = 66;

/// An odd number of cache lines, so that the points of a tile fall in different cache sets.
int64_t pointStrideFor(int64_t elements) {
  return (divideRoundingUp(elements, kPanelColumns) | 1) * kPanelColumns;
}

/// The time of a convolution, in multiply-adds at the peak rate. A tile of 0 is the direct kernel.
double estimatedCost(const ConvolutionShape& shape, int tile) {
  constexpr double kWeightReadCost = 10;  // From memory, while the products run.
  constexpr double kWeightStallCost = 2;  // The part of that which they don't hide.
  constexpr double kTransformCost = 14;   // For each point of each channel.
  const auto& axes = shape.window.axes;
  const int64_t step = std::max(tile, 1);
  const auto rows =
      static_cast<double>(shape.window.batch * divideRoundingUp(axes[1].output, step) *
                          divideRoundingUp(axes[2].output, step));
  const auto points = static_cast<double>(tile == 0 ? 9 : winogradPoints(tile));
  const auto inputs = static_cast<double>(shape.filter.inputs());
  const auto outputs = static_cast<double>(shape.filter.outputs());
  const double products = inputs * outputs * std::max(rows + kWeightStallCost, kWeightReadCost);
  return points * (products + (tile == 0 ? 0 : kTransformCost * rows * (inputs + outputs)));
}

}  // namespace

bool suitsWinograd(const ConvolutionShape& shape) {
  const auto& axes = shape.window.axes;
  const auto isThreeWide = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return axes[0].isTrivial() && isThreeWide(axes[1]) && isThreeWide(axes[2]) &&
         shape.filter.groups == 1 && shape.filter.groupInputs >= kPanelColumns &&
         shape.x.channel == 1;
}

int bestWinogradTile(const ConvolutionShape& shape) {
  if (!suitsWinograd(shape)) return 0;
  // A larger tile costs memory and accuracy, so it has to win clearly.
  constexpr double kMargin = 0.85;
  int best = 0;
  for (const int tile : {2, 4}) {
    if (estimatedCost(shape, tile) < kMargin * estimatedCost(shape, best)) best = tile;
  }
  return best;
}

WinogradKernel::WinogradKernel(const ConvolutionShape& shape, int tile, Isa isa, int workers)
    : shape_(shape),
      tile_(tile),
      tilesDown_(divideRoundingUp(shape.window.axes[1].output, tile)),
      tilesAcross_(divideRoundingUp(shape.window.axes[2].output, tile)),
      workers_(workers),
      multiply_(blockKernel(isa)),
      transforms_(winogradTransforms(tile, isa)) {
  const int64_t tiles = shape.window.batch * tilesDown_ * tilesAcross_;
  const int64_t inputs = shape.filter.inputs();
  const int64_t outputs = shape.filter.outputs();
  if (tiles == 0 || outputs == 0) return;
  for (int pixel = 0; pixel < winogradPoints(tile); ++pixel) {
    pixelOffsets_[pixel] =
        pixel / (tile + 2) * shape.x.axes[1] + pixel % (tile + 2) * shape.x.axes[2];
  }
  // Every block of tiles reads all the weights. Small blocks keep their points in cache, which
  // pays only as long as the weights stay near too.
  constexpr int64_t kNearWeights = 128 * 64;
  tiles_ = splitAtMost(tiles, 1, inputs * outputs <= kNearWeights ? 18 : kMaxBlockTiles);
  columns_ = splitAtMost(outputs, kPanelColumns, kBlockColumns);
  if (workers > 1) {
    const int64_t evenParts = roundUp(tiles_.parts, workers);
    sharesInputs_ = tiles / evenParts < 2 * kTileRows;
    if (sharesInputs_) {
      columns_.parts = std::min(columns_.units(), roundUp(columns_.parts, workers));
    } else {
      tiles_.parts = evenParts;
    }
  }
  inputPointStride_ = pointStrideFor((sharesInputs_ ? tiles : tiles_.largest()) * inputs);
  outputPointStride_ = pointStrideFor(tiles_.largest() * kBlockColumns);
}

int64_t WinogradKernel::scratchBytes() const {
  const int64_t strides =
      (sharesInputs_ ? 1 : workers_) * inputPointStride_ + workers_ * outputPointStride_;
  const int64_t zeros = roundUp(shape_.filter.inputs(), kPanelColumns);
  const int64_t floats = zeros + winogradPoints(tile_) * strides + workers_ * kRecoveredElements;
  return floats * int64_t{sizeof(float)} + roundUp(tiles_.extent, kScratchAlignment);
}

void WinogradKernel::run(const Context& context, const float* x, const float* weights, float* y,
                         const Epilogue& epilogue) const {
  if (tiles_.parts == 0) return;
  const int64_t inputs = shape_.filter.inputs();
  const int64_t points = winogradPoints(tile_);
  auto* zeros = reinterpret_cast<float*>(context.scratch);
  float* outputPoints = std::fill_n(zeros, roundUp(inputs, kPanelColumns), 0.0F);
  float* inputPoints = outputPoints + workers_ * points * outputPointStride_;
  float* recovered = inputPoints + (sharesInputs_ ? 1 : workers_) * points * inputPointStride_;
  auto* isUneven = reinterpret_cast<bool*>(recovered + workers_ * kRecoveredElements);
  const Operands operands{x, weights, y, epilogue, zeros, outputPoints, recovered, isUneven};

  if (!sharesInputs_) {
    parallelFor(context, tiles_.parts, [&](int64_t task, int worker) {
      float* own = inputPoints + worker * points * inputPointStride_;
      transformInputs(operands, tiles_[task], own);
      for (int64_t part = 0; part < columns_.parts; ++part) {
        computeOutputs(operands, tiles_[task], columns_[part], own, worker);
      }
    });
    return;
  }
  const Split shares{.extent = tiles_.extent, .parts = std::min<int64_t>(tiles_.extent, workers_)};
  parallelFor(context, shares.parts, [&](int64_t task, int) {
    transformInputs(operands, shares[task], inputPoints + shares[task].begin * inputs);
  });
  parallelFor(context, tiles_.parts * columns_.parts, [&](int64_t task, int worker) {
    const IndexRange tiles = tiles_[task / columns_.parts];
    computeOutputs(operands, tiles, columns_[task % columns_.parts],
                   inputPoints + tiles.begin * inputs, worker);
  });
}

WinogradKernel::Origin WinogradKernel::originOf(int64_t tile) const {
  const int64_t band = tile / tilesAcross_;
  const int64_t row = band % tilesDown_ * tile_;
  const int64_t column = tile % tilesAcross_ * tile_;
  return {band / tilesDown_, row, column, std::min(tile_, shape_.window.axes[1].output - row),
          std::min(tile_, shape_.window.axes[2].output - column)};
}

int64_t WinogradKernel::outputPixelOf(const Origin& origin) const {
  const auto& axes = shape_.window.axes;
  return (origin.image * axes[1].output + origin.row) * axes[2].output + origin.column;
}

void WinogradKernel::findPixels(const Operands& operands, const Origin& origin,
                                WinogradPixels& pixels) const {
  const WindowAxis down = shape_.window.axes[1];
  const WindowAxis across = shape_.window.axes[2];
  const ImageStrides& strides = shape_.x;
  const int64_t side = tile_ + 2;
  const float* image = operands.x + origin.image * strides.image;
  const int64_t top = origin.row - down.padBefore;
  const int64_t left = origin.column - across.padBefore;
  if (top >= 0 && top + side <= down.input && left >= 0 && left + side <= across.input) {
    const float* first = image + top * strides.axes[1] + left * strides.axes[2];
#pragma GCC unroll 36
    for (int pixel = 0; pixel < kMaxWinogradPoints; ++pixel)
      pixels[pixel] = first + pixelOffsets_[pixel];
    return;
  }
  const float** pixel = pixels.data();
  for (int64_t y = top; y < top + side; ++y) {
    for (int64_t x = left; x < left + side; ++x) {
      const bool isInside = y >= 0 && y < down.input && x >= 0 && x < across.input;
      *pixel++ = isInside ? image + y * strides.axes[1] + x * strides.axes[2] : operands.zeros;
    }
  }
}

void WinogradKernel::transformInputs(const Operands& operands, IndexRange tiles,
                                     float* points) const {
  WinogradInputTile input{
      .channels = shape_.filter.inputs(), .points = points, .pointStride = inputPointStride_};
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, input.points += input.channels) {
    const Origin origin = originOf(tile);
    findPixels(operands, origin, input.pixels);
    operands.isUneven[tile] = isUneven(input.pixels, origin, transforms_.input(input));
  }
}

void WinogradKernel::multiplyPoints(const Operands& operands, IndexRange tiles, IndexRange columns,
                                    const float* points, float* products) const {
  const int64_t inputs = shape_.filter.inputs();
  const int64_t outputs = shape_.filter.outputs();
  const int64_t pointCount = winogradPoints(tile_);
  std::array<const float*, kMaxBlockTiles> rows;
  for (int64_t row = 0; row < tiles.size(); ++row) rows[row] = points + row * inputs;

  int64_t offset = 0;
  Block block{.rows = rows.data(),
              .rowCount = tiles.size(),
              .segments = &offset,
              .segmentDepth = inputs,
              .b = {operands.weights + columns.begin * inputs, inputs * kPanelColumns},
              .columns = roundUp(columns.size(), kPanelColumns),
              .y = products,
              .yStride = kBlockColumns};
  for (int64_t point = 0; point < pointCount; ++point) {
    block.upcoming = point + 1 < pointCount ? block.b.data + packedElements(inputs, outputs)
                                            : operands.weights + columns.end % outputs * inputs;
    multiply_(block);
    offset += inputPointStride_;
    block.b.data = block.upcoming;
    block.y += outputPointStride_;
  }
}

void WinogradKernel::computeOutputs(const Operands& operands, IndexRange tiles, IndexRange columns,
                                    const float* points, int worker) const {
  float* products = operands.outputPoints + worker * winogradPoints(tile_) * outputPointStride_;
  const int64_t uneven =
      std::count(operands.isUneven + tiles.begin, operands.isUneven + tiles.end, true);
  if (uneven < tiles.size()) multiplyPoints(operands, tiles, columns, points, products);
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    if (operands.isUneven[tile]) continue;
    const Origin origin = originOf(tile);
    const int64_t pixel = outputPixelOf(origin);
    transforms_.output({.points = products + (tile - tiles.begin) * kBlockColumns,
                        .pointStride = outputPointStride_,
                        .channels = columns.size(),
                        .height = origin.height,
                        .width = origin.width,
                        .imageWidth = shape_.window.axes[2].output,
                        .y = operands.y + pixel * shape_.yStride + columns.begin,
                        .yStride = shape_.yStride,
                        .epilogue = operands.epilogue.from(pixel, columns.begin)});
  }
  if (uneven > 0) computeUneven(operands, tiles, columns, products, worker);
  if (operands.epilogue.finish != nullptr) finish(operands.epilogue, tiles, columns, worker);
}

void WinogradKernel::finish(const Epilogue& epilogue, IndexRange tiles, IndexRange columns,
                            int worker) const {
  const int64_t height = shape_.window.axes[1].output;
  const int64_t width = shape_.window.axes[2].output;
  for (int64_t tile = tiles.begin; tile < tiles.end;) {
    const Origin origin = originOf(tile);
    const int64_t neighbours = std::min(tiles.end - tile, tilesAcross_ - tile % tilesAcross_);
    const int64_t end = std::min(width, origin.column + neighbours * tile_);
    for (int64_t row = origin.row; row < origin.row + origin.height; ++row) {
      const int64_t line = (origin.image * height + row) * width;
      epilogue.finishBlock({line + origin.column, line + end}, columns, worker);
    }
    tile += neighbours;
  }
}

}  // namespace rlx::cpu
