#include "kernels/cpu/integer/winograd.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace rlx::cpu::integer {
namespace {

constexpr int kTaps = 9;
constexpr int kTilePixels = kWinogradTile * kWinogradTile;

/// 24 times the usual matrix. The output transform supplies the last row's other factor of 4.
constexpr std::array<std::array<int, 3>, kWinogradSide> kWeightFactors = {
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};
constexpr int kLargestWeight = INT16_MAX / (12 * 12);
constexpr int64_t kLargestSum = (int64_t{1} << 25) - 1;

int64_t tilesAlong(const WindowAxis& axis) {
  return divideRoundingUp(axis.output, kWinogradTile);
}

/// An odd number of cache lines, so that the points of a tile fall in different cache sets.
template <typename T>
int64_t pointStrideFor(int64_t elements) {
  constexpr int64_t kLineElements = kScratchAlignment / sizeof(T);
  return (divideRoundingUp(elements, kLineElements) | 1) * kLineElements;
}

}  // namespace

bool gainsFromWinograd(const Window& window, const FilterShape& filter) {
  const auto& axes = window.axes;
  const auto isThreeWide = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!axes[0].isTrivial() || !isThreeWide(axes[1]) || !isThreeWide(axes[2]) ||
      filter.groups != 1 || filter.groupInputs < kFewestWinogradInputs ||
      filter.groupInputs % kStepDepth != 0) {
    return false;
  }
  // For fewer tiles, reading the weights takes as long.
  constexpr int64_t kFewestTiles = 12;
  // A product of 16 bits, with its share of the transforms, costs about one and a half of bytes.
  const int64_t tiles = window.batch * tilesAlong(axes[1]) * tilesAlong(axes[2]);
  return std::max(tiles, kFewestTiles) * kWinogradPoints * 3 / 2 < window.outputPixels() * kTaps;
}

int64_t winogradElements(const FilterShape& filter) {
  return kWinogradPoints * filter.groupInputs * roundUp(filter.groupOutputs, kPanelColumns);
}

bool staysExactInWinograd(const FilterShape& filter, const int8_t* values,
                          std::span<const int32_t> zeros) {
  std::vector<int64_t> sizes(filter.groupOutputs);
  for (int64_t k = 0; k < kTaps * filter.groupInputs; ++k) {
    for (int64_t column = 0; column < filter.groupOutputs; ++column) {
      const int size = std::abs(*values++ - zeros[column]);
      if (size > kLargestWeight) return false;
      sizes[column] += size;
    }
  }
  return std::ranges::max(sizes) * UINT8_MAX <= kLargestSum;
}

void transformWinogradWeights(const FilterShape& filter, const int8_t* values,
                              std::span<const int32_t> zeros, int16_t* points) {
  const int64_t inputs = filter.groupInputs;
  const int64_t outputs = filter.groupOutputs;
  const int64_t panelElements = inputs * kPanelColumns;
  std::fill_n(points, winogradElements(filter), 0);
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t output = 0; output < outputs; ++output) {
      int16_t* point = points + output / kPanelColumns * kWinogradPoints * panelElements +
                       (input / 2 * kPanelColumns + output % kPanelColumns) * 2 + input % 2;
      for (const auto& down : kWeightFactors) {
        std::array<int, 3> line{};
        for (int tap = 0; tap < kTaps; ++tap) {
          const int weight = values[(tap * inputs + input) * outputs + output] - zeros[output];
          line[tap % 3] += down[tap / 3] * weight;
        }
        for (const auto& across : kWeightFactors) {
          *point =
              static_cast<int16_t>(across[0] * line[0] + across[1] * line[1] + across[2] * line[2]);
          point += panelElements;
        }
      }
    }
  }
}

WinogradKernel::WinogradKernel(const Window& window, const FilterShape& filter, Isa isa,
                               int workers)
    : window_(window),
      inputs_(filter.groupInputs),
      tilesDown_(tilesAlong(window.axes[1])),
      tilesAcross_(tilesAlong(window.axes[2])),
      wide_(wideKernelsFor(isa)),
      transforms_(winogradTransformsFor(isa)),
      columns_{filter.groupOutputs, kPanelColumns} {
  // Every block of tiles reads all the weights, and its points should stay in cache.
  constexpr int64_t kBlockTiles = 30;
  constexpr int64_t kFewestBlockTiles = 12;
  tiles_ = splitAtMost(window.batch * tilesDown_ * tilesAcross_, 1, kBlockTiles);
  const int64_t evenParts = roundUp(tiles_.parts, workers);
  if (tiles_.extent / evenParts >= kFewestBlockTiles) {
    tiles_.parts = evenParts;
  } else {
    columns_.parts = std::min(columns_.units(), divideRoundingUp(workers, tiles_.parts));
  }
  const int64_t tiles = tiles_.largest();
  productStride_ = pointStrideFor<int32_t>(tiles * kPanelColumns);
  pointStride_ = pointStrideFor<int16_t>(tiles * inputs_);
  productsOffset_ = tiles * kTilePixels * kTileColumns * int64_t{sizeof(int32_t)};
  pointsOffset_ = productsOffset_ + kWinogradPoints * productStride_ * int64_t{sizeof(int32_t)};
  paddingOffset_ = pointsOffset_ + kWinogradPoints * pointStride_ * int64_t{sizeof(int16_t)};
}

void WinogradKernel::run(const Context& context, const Images& images, float scale,
                         const int16_t* weights, const Output& output) const {
  parallelFor(context, tiles_.parts * columns_.parts, [&](int64_t task, int worker) {
    std::byte* scratch = context.scratch + worker * workerBytes();
    const IndexRange tiles = tiles_[task / columns_.parts];
    const IndexRange columns = columns_[task % columns_.parts];
    transformInputs(images, tiles, scratch);
    Finisher finisher;
    for (int64_t start = columns.begin; start < columns.end && !context.mustStop();
         start += kTileColumns) {
      const IndexRange part{start, std::min(columns.end, start + kTileColumns)};
      computeSums(weights, tiles.size(), part, scratch);
      // Both zero points are out of the sums already.
      prepareFinisher(context.isa, output, {.scale = scale}, part, finisher);
      finishTiles(finisher, tiles, scratch, worker);
    }
  });
}

WinogradKernel::Origin WinogradKernel::originOf(int64_t tile) const {
  const int64_t band = tile / tilesAcross_;
  return {band / tilesDown_, band % tilesDown_ * kWinogradTile,
          tile % tilesAcross_ * kWinogradTile};
}

void WinogradKernel::transformInputs(const Images& images, IndexRange tiles,
                                     std::byte* scratch) const {
  const WindowAxis& down = window_.axes[1];
  const WindowAxis& across = window_.axes[2];
  auto* padding = reinterpret_cast<uint8_t*>(scratch + paddingOffset_);
  std::memset(padding, images.zero, inputs_);
  WinogradInput input{.channels = inputs_,
                      .zero = images.zero,
                      .isSigned = images.isSigned,
                      .points = reinterpret_cast<int16_t*>(scratch + pointsOffset_),
                      .pointStride = pointStride_};
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, input.points += inputs_) {
    const Origin origin = originOf(tile);
    const int64_t top = origin.row - down.padBefore;
    const int64_t left = origin.column - across.padBefore;
    const uint8_t** pixel = input.pixels.data();
    for (int64_t y = top; y < top + kWinogradSide; ++y) {
      const int64_t line = (origin.image * down.input + y) * across.input;
      for (int64_t x = left; x < left + kWinogradSide; ++x) {
        const bool isInside = y >= 0 && y < down.input && x >= 0 && x < across.input;
        *pixel++ = isInside ? images.data + (line + x) * inputs_ : padding;
      }
    }
    transforms_->input(input);
  }
}

void WinogradKernel::computeSums(const int16_t* weights, int64_t tiles, IndexRange columns,
                                 std::byte* scratch) const {
  const int64_t panelElements = inputs_ * kPanelColumns;
  auto* products = reinterpret_cast<int32_t*>(scratch + productsOffset_);
  WideBlock block{.rowStride = inputs_,
                  .rowCount = tiles,
                  .steps = inputs_ / kStepDepth,
                  .panel = weights + columns.begin * kWinogradPoints * inputs_,
                  .sumStride = kPanelColumns,
                  .upcomingRate = kWideStepElements * int64_t{sizeof(int16_t)}};
  for (int64_t column = 0; column < columns.size(); column += kPanelColumns) {
    for (int point = 0; point < kWinogradPoints; ++point, block.panel += panelElements) {
      block.rows = reinterpret_cast<int16_t*>(scratch + pointsOffset_) + point * pointStride_;
      block.sums = products + point * productStride_;
      block.upcoming = block.panel + panelElements;
      wide_->multiply(block);
    }
    transforms_->output(products, productStride_, tiles,
                        reinterpret_cast<int32_t*>(scratch) + column);
  }
}

void WinogradKernel::finishTiles(const Finisher& finisher, IndexRange tiles, std::byte* scratch,
                                 int worker) const {
  const int64_t height = window_.axes[1].output;
  const int64_t width = window_.axes[2].output;
  const int64_t lineStride = tiles.size() * kWinogradTile * kTileColumns;
  for (int64_t tile = tiles.begin; tile < tiles.end;) {
    const Origin origin = originOf(tile);
    const int64_t neighbours = std::min(tiles.end - tile, tilesAcross_ - tile % tilesAcross_);
    const int64_t end = std::min(width, origin.column + neighbours * kWinogradTile);
    int32_t* sums =
        reinterpret_cast<int32_t*>(scratch) + (tile - tiles.begin) * kWinogradTile * kTileColumns;
    for (int64_t row = 0; row < std::min<int64_t>(kWinogradTile, height - origin.row); ++row) {
      const int64_t line = (origin.image * height + origin.row + row) * width;
      const IndexRange pixels{line + origin.column, line + end};
      finisher.finish(finisher, sums + row * lineStride, nullptr, pixels);
      finisher.output->epilogue.finishBlock(pixels, finisher.columns, worker);
    }
    tile += neighbours;
  }
}

}  // namespace rlx::cpu::integer
