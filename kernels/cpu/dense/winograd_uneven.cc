// Finds the tiles that Winograd's transforms would spoil, and convolves them directly.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/dense/winograd.h"

namespace rlx::cpu {
namespace {

/// A tile ordinarily has four times the energy of a window. At this ratio the window's output has
/// lost five bits.
constexpr float kMostEnergyRatio = 4096;
/// A window of zeros has no scale of its own. Counting it so keeps sparse images of ordinary
/// numbers on the fast path.
constexpr float kEnergyOfZeros = 16;

/// Two lines of a tile, one of which lies in each of its first `windows` windows.
std::array<int64_t, 2> centralLines(int64_t windows) {
  if (windows <= 2) return {1, 1};
  return {2, windows - 1};
}

}  // namespace

bool WinogradKernel::isUneven(const WinogradPixels& pixels, const Origin& origin,
                              float energy) const {
  if (!std::isfinite(energy)) return true;
  const int64_t side = tile_ + 2;
  const int64_t channels = shape_.filter.inputs();
  const float least = energy / kMostEnergyRatio;
  std::array<float, kMaxWinogradPoints> energies;

  // Every window holds one of four pixels, which settle nearly all tiles.
  const auto [top, bottom] = centralLines(origin.height);
  const auto [left, right] = centralLines(origin.width);
  const std::array central = {pixels[top * side + left], pixels[top * side + right],
                              pixels[bottom * side + left], pixels[bottom * side + right]};
  transforms_.energiesOfFour(central.data(), channels, energies.data());
  if (std::min({energies[0], energies[1], energies[2], energies[3]}) >= least) return false;

  for (int64_t pixel = 0; pixel < side * side; pixel += 4) {
    transforms_.energiesOfFour(&pixels[pixel], channels, &energies[pixel]);
  }
  for (int64_t row = 0; row < origin.height; ++row) {
    for (int64_t column = 0; column < origin.width; ++column) {
      float window = 0;
      for (int tap = 0; tap < 9; ++tap)
        window += energies[(row + tap / 3) * side + column + tap % 3];
      if ((window == 0 ? kEnergyOfZeros : window) < least) return true;
    }
  }
  return false;
}

/// `sums` has room for kBlockColumns of each output pixel of the tiles.
void WinogradKernel::computeUneven(const Operands& operands, IndexRange tiles, IndexRange columns,
                                   float* sums, int worker) const {
  const int64_t inputs = shape_.filter.inputs();
  const int64_t pointStride = packedElements(inputs, shape_.filter.outputs());
  float* weights = operands.recoveredWeights + worker * kRecoveredElements;
  const auto forEachUneven = [&](const auto& step) {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      if (!operands.isUneven[tile]) continue;
      step(originOf(tile), sums + (tile - tiles.begin) * tile_ * tile_ * kBlockColumns);
    }
  };
  forEachUneven(
      [&](const Origin&, float* own) { std::fill_n(own, tile_ * tile_ * kBlockColumns, 0.0F); });
  for (int64_t column = columns.begin; column < columns.end; column += kPanelColumns) {
    for (int64_t input = 0; input < inputs; input += kRecoveredInputs) {
      const IndexRange part{input, std::min(input + kRecoveredInputs, inputs)};
      recoverWinogradWeights(static_cast<int>(tile_), part.size(),
                             operands.weights + column * inputs + input * kPanelColumns,
                             pointStride, weights);
      forEachUneven([&](const Origin& origin, float* own) {
        WinogradPixels pixels;
        findPixels(operands, origin, pixels);
        addWindows(pixels, part, weights, own + column - columns.begin);
      });
    }
  }
  forEachUneven(
      [&](const Origin& origin, float* own) { storeSums(operands, origin, columns, own); });
}

/// Adds what some input channels give to one panel of a tile's outputs.
void WinogradKernel::addWindows(const WinogradPixels& pixels, IndexRange inputs,
                                const float* weights, float* sums) const {
  const int64_t side = tile_ + 2;
  WinogradPixels rows;
  Block block{.rows = rows.data(),
              .rowCount = tile_ * tile_,
              .segments = &inputs.begin,
              .segmentDepth = inputs.size(),
              .b = {weights},
              .columns = kPanelColumns,
              .y = sums,
              .yStride = kBlockColumns,
              .epilogue = {.residual = sums, .residualStride = kBlockColumns}};
  for (int tap = 0; tap < 9; ++tap, block.b.data += inputs.size() * kPanelColumns) {
    for (int64_t row = 0; row < tile_; ++row) {
      std::copy_n(&pixels[(row + tap / 3) * side + tap % 3], tile_, &rows[row * tile_]);
    }
    multiply_(block);
  }
}

void WinogradKernel::storeSums(const Operands& operands, const Origin& origin, IndexRange columns,
                               const float* sums) const {
  for (int64_t row = 0; row < origin.height; ++row) {
    for (int64_t column = 0; column < origin.width; ++column) {
      const int64_t pixel = outputPixelOf(origin) + row * shape_.window.axes[2].output + column;
      const Epilogue epilogue = operands.epilogue.from(pixel, columns.begin);
      const float* own = sums + (row * tile_ + column) * kBlockColumns;
      float* y = operands.y + pixel * shape_.yStride + columns.begin;
      for (int64_t channel = 0; channel < columns.size(); ++channel) {
        float value = own[channel];
        if (epilogue.bias != nullptr) value += epilogue.bias[channel];
        if (epilogue.residual != nullptr) value += epilogue.residual[channel];
        y[channel] = std::min(std::max(value, epilogue.lowest), epilogue.highest);
      }
    }
  }
}

}  // namespace rlx::cpu
