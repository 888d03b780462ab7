// From a tile's pixels to its points, and from their products to its outputs. Points come in pairs,
// which are the sum and the difference of an even and an odd part. That halves the work.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"
#include "kernels/cpu/dense/line/shape.h"

namespace rlx::cpu {

/// With e and o the sums of matrix[q, i] * pixel i over the even and the odd i, points 2q and
/// 2q + 1 are e + o and e - o. For q = 0 they are e and -o.
struct LineInputTile {
  LineTile tile;
  const float* matrix;  ///< [pairs, inputs]
  const float* const* pixels;
  int64_t pixelStep;  ///< Pixel i is pixels[i * pixelStep].
  int64_t channels;   ///< At least 16.
  float* points;
  int64_t pointStride;
};

/// Output j sums matrix[j, q - 1] * (point 2q + (-1)^j point 2q + 1) over q > 0. The first also
/// gets point 0, and the last point 1.
struct LineOutputTile {
  LineTile tile;
  const float* matrix;  ///< [outputs, pairs - 1]
  int64_t outputs;
  int64_t storedOutputs;  ///< Those that lie inside the line.
  const float* points;    ///< Each is readable up to a multiple of 16 channels.
  int64_t pointStride;
  int64_t channels;
  float* y;
  int64_t yStride;
  Epilogue epilogue;  ///< Its `finish` is left to the caller.
};

/// The energy of a pixel is the sum of the squares of its channels.
struct Energies {
  float total;
  float least;  ///< No pixel has less.
};

struct LineTransforms {
  Energies (*energies)(const float* const* pixels, int64_t count, int64_t channels) = nullptr;
  void (*input)(const LineInputTile&) = nullptr;
  void (*output)(const LineOutputTile&) = nullptr;
};

LineTransforms lineTransforms(Isa isa);

}  // namespace rlx::cpu
