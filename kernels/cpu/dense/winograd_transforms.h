// The three transforms of Winograd's F(m x m, 3 x 3), for tiles of m = 2 or 4 outputs a side.
// Each takes (m + 2)^2 points. Every output of a tile bears the rounding of its largest input.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

inline constexpr int kMaxWinogradPoints = 36;

constexpr bool isWinogradTile(int64_t tile) {
  return tile == 2 || tile == 4;
}
constexpr int64_t winogradPoints(int64_t tile) {
  return (tile + 2) * (tile + 2);
}

/// Turns dense weights [3, 3, inputs, outputs] into one matrix [inputs, outputs] for each point, as
/// packPanels() would write them.
void transformWinogradWeights(int tile, int64_t inputs, int64_t outputs, const float* weights,
                              float* packed);

/// The way back, for `inputs` rows of one panel, whose points lie `pointStride` apart. Writes
/// [9, inputs, 16] weights, each right to the rounding of the largest of its nine. Zeros are exact.
void recoverWinogradWeights(int tile, int64_t inputs, const float* packed, int64_t pointStride,
                            float* weights);

using WinogradPixels = std::array<const float*, kMaxWinogradPoints>;  ///< Row-major.

struct WinogradInputTile {
  WinogradPixels pixels;
  int64_t channels;  ///< At least 16.
  float* points;
  int64_t pointStride;
};

struct WinogradOutputTile {
  const float* points;  ///< Each is readable up to a multiple of 16 channels.
  int64_t pointStride;
  int64_t channels;
  int64_t height;  ///< Of the part that lies inside the image.
  int64_t width;
  int64_t imageWidth;
  float* y;
  int64_t yStride;
  Epilogue epilogue;  ///< From the tile's first pixel on. Its `finish` is left to the caller.
};

/// The energy of a pixel is the sum of the squares of its channels.
struct WinogradTransforms {
  /// Returns the energy of all the tile's pixels.
  float (*input)(const WinogradInputTile&) = nullptr;
  void (*energiesOfFour)(const float* const* pixels, int64_t channels, float* energies) = nullptr;
  void (*output)(const WinogradOutputTile&) = nullptr;
};

WinogradTransforms winogradTransforms(int tile, Isa isa);

}  // namespace rlx::cpu
