#include "kernels/cpu/dense/winograd_transforms.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/winograd_transforms.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {

// F(4, 3) interpolates at 0, ±kNear, ±kFar and infinity. These round several times less than the
// usual ±1 and ±2, and their powers are exact in float32. F(2, 3) uses 0, ±1 and infinity.
constexpr float kNear = 0.625F;
constexpr float kFar = 1.5F;
constexpr float kNear2 = kNear * kNear;
constexpr float kFar2 = kFar * kFar;

namespace {

HWY_INLINE Vector plusTimes(Vector base, float factor, Vector value) {
  return hn::MulAdd(hn::Set(kFloats, factor), value, base);
}

HWY_INLINE Vector minusTimes(Vector base, float factor, Vector value) {
  return hn::NegMulAdd(hn::Set(kFloats, factor), value, base);
}

HWY_INLINE void transformInputLine(const Vector (&in)[4], Vector (&out)[4]) {
  out[0] = hn::Sub(in[0], in[2]);
  out[1] = hn::Add(in[1], in[2]);
  out[2] = hn::Sub(in[2], in[1]);
  out[3] = hn::Sub(in[3], in[1]);
}

HWY_INLINE void transformInputLine(const Vector (&in)[6], Vector (&out)[6]) {
  const Vector nearEven = minusTimes(in[4], kFar2, in[2]);
  const Vector nearOdd = minusTimes(in[3], kFar2, in[1]);
  const Vector farEven = minusTimes(in[4], kNear2, in[2]);
  const Vector farOdd = minusTimes(in[3], kNear2, in[1]);
  out[0] = minusTimes(plusTimes(in[4], kNear2 * kFar2, in[0]), kNear2 + kFar2, in[2]);
  out[1] = plusTimes(nearEven, kNear, nearOdd);
  out[2] = minusTimes(nearEven, kNear, nearOdd);
  out[3] = plusTimes(farEven, kFar, farOdd);
  out[4] = minusTimes(farEven, kFar, farOdd);
  out[5] = minusTimes(plusTimes(in[5], kNear2 * kFar2, in[1]), kNear2 + kFar2, in[3]);
}

HWY_INLINE void transformOutputLine(const Vector (&in)[4], Vector (&out)[2]) {
  out[0] = hn::Add(in[0], hn::Add(in[1], in[2]));
  out[1] = hn::Add(in[3], hn::Sub(in[1], in[2]));
}

HWY_INLINE void transformOutputLine(const Vector (&in)[6], Vector (&out)[4]) {
  const Vector nearSum = hn::Add(in[1], in[2]);
  const Vector nearDifference = hn::Sub(in[1], in[2]);
  const Vector farSum = hn::Add(in[3], in[4]);
  const Vector farDifference = hn::Sub(in[3], in[4]);
  out[0] = hn::Add(in[0], hn::Add(nearSum, farSum));
  out[1] = plusTimes(hn::Mul(hn::Set(kFloats, kNear), nearDifference), kFar, farDifference);
  out[2] = plusTimes(hn::Mul(hn::Set(kFloats, kNear2), nearSum), kFar2, farSum);
  out[3] = plusTimes(plusTimes(in[5], kNear2 * kNear, nearDifference), kFar2 * kFar, farDifference);
}

}  // namespace

template <int kTile>
float transformInput(const WinogradInputTile& tile) {
  constexpr int kSide = kTile + 2;
  const int64_t channels = tile.channels;
  const int64_t pointStride = tile.pointStride;
  Vector energy = hn::Zero(kFloats);
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);  // The last vector may overlap.
    Vector columns[kSide][kSide];
    for (int column = 0; column < kSide; ++column) {
      Vector line[kSide];
      RLX_UNROLLED
      for (int row = 0; row < kSide; ++row) {
        line[row] = hn::LoadU(kFloats, tile.pixels[row * kSide + column] + channel);
      }
      Vector squares = hn::Mul(line[0], line[0]);
      RLX_UNROLLED
      for (int row = 1; row < kSide; ++row) squares = hn::MulAdd(line[row], line[row], squares);
      energy = hn::Add(energy, squares);
      transformInputLine(line, columns[column]);
    }
    float* point = tile.points + channel;
    for (int row = 0; row < kSide; ++row) {
      Vector line[kSide];
      Vector points[kSide];
      RLX_UNROLLED
      for (int column = 0; column < kSide; ++column) line[column] = columns[column][row];
      transformInputLine(line, points);
      RLX_UNROLLED
      for (int column = 0; column < kSide; ++column, point += pointStride) {
        hn::StoreU(points[column], kFloats, point);
      }
    }
  }
  return hn::ReduceSum(kFloats, energy);
}

void energiesOfFour(const float* const* pixels, int64_t channels, float* energies) {
  Vector sums[4];
  RLX_UNROLLED
  for (Vector& sum : sums) sum = hn::Zero(kFloats);
  for (int64_t next = 0; next < channels; next += kLanes) {
    RLX_UNROLLED
    for (int pixel = 0; pixel < 4; ++pixel) {
      const Vector value = hn::LoadU(kFloats, pixels[pixel] + std::min(next, channels - kLanes));
      sums[pixel] = hn::MulAdd(value, value, sums[pixel]);
    }
  }
  RLX_UNROLLED
  for (int pixel = 0; pixel < 4; ++pixel) energies[pixel] = hn::ReduceSum(kFloats, sums[pixel]);
}

template <int kTile, bool kPartial>
HWY_INLINE void transformOutputVector(const WinogradOutputTile& tile, int64_t channel) {
  constexpr int kSide = kTile + 2;
  const int64_t count = tile.channels - channel;
  Vector rows[kSide][kTile];
  const float* point = tile.points + channel;
  for (int row = 0; row < kSide; ++row) {
    Vector line[kSide];
    RLX_UNROLLED
    for (int column = 0; column < kSide; ++column, point += tile.pointStride) {
      line[column] = hn::LoadU(kFloats, point);
    }
    transformOutputLine(line, rows[row]);
  }
  const Epilogue& epilogue = tile.epilogue;
  const Vector bias =
      epilogue.bias != nullptr ? load<kPartial>(epilogue.bias + channel, count) : hn::Zero(kFloats);
  const Vector lowest = hn::Set(kFloats, epilogue.lowest);
  const Vector highest = hn::Set(kFloats, epilogue.highest);
  for (int64_t column = 0; column < tile.width; ++column) {
    Vector line[kSide];
    Vector sums[kTile];
    RLX_UNROLLED
    for (int row = 0; row < kSide; ++row) line[row] = rows[row][column];
    transformOutputLine(line, sums);
    RLX_UNROLLED
    for (int row = 0; row < kTile; ++row) {
      if (row >= tile.height) break;
      const int64_t pixel = row * tile.imageWidth + column;
      Vector value = hn::Add(sums[row], bias);
      if (epilogue.residual != nullptr) {
        const float* residual = epilogue.residual + pixel * epilogue.residualStride + channel;
        value = hn::Add(value, load<kPartial>(residual, count));
      }
      store<kPartial>(clamp(value, lowest, highest), tile.y + pixel * tile.yStride + channel,
                      count);
    }
  }
}

template <int kTile>
void transformOutput(const WinogradOutputTile& shared) {
  const WinogradOutputTile tile = shared;  // Stores can't alias a local copy.
  int64_t channel = 0;
  for (; channel + kLanes <= tile.channels; channel += kLanes) {
    transformOutputVector<kTile, false>(tile, channel);
  }
  if (channel < tile.channels) transformOutputVector<kTile, true>(tile, channel);
}

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {
namespace {

using HWY_STATIC_NAMESPACE::dense::kFar;
using HWY_STATIC_NAMESPACE::dense::kNear;
using Lanes = std::array<float, kPanelColumns>;
using Coefficients = std::array<float, 3>;

/// Each row evaluates three taps at one point, over that point's Lagrange denominator.
std::array<Coefficients, 6> weightCoefficients(int tile) {
  if (tile == 2) return {{{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
  const auto at = [](double point, double other) {
    const double scale = 1 / (2 * point * point * (point * point - other * other));
    return Coefficients{static_cast<float>(scale), static_cast<float>(scale * point),
                        static_cast<float>(scale * point * point)};
  };
  const Coefficients origin{1 / (kNear * kNear * kFar * kFar), 0, 0};
  return {origin, at(kNear, kFar), at(-kNear, kFar), at(kFar, kNear), at(-kFar, kNear), {0, 0, 1}};
}

Lanes combine(const Coefficients& factors, const std::array<Lanes, 3>& taps) {
  Lanes sum;
  for (int lane = 0; lane < kPanelColumns; ++lane) {
    sum[lane] =
        factors[0] * taps[0][lane] + factors[1] * taps[1][lane] + factors[2] * taps[2][lane];
  }
  return sum;
}

/// The three taps behind a line's points at 0, at a number and its negative, and at infinity.
std::array<Lanes, 3> tapsOf(const std::array<Lanes, 4>& points, float originFactor,
                            float slopeFactor) {
  std::array<Lanes, 3> taps;
  for (int lane = 0; lane < kPanelColumns; ++lane) {
    taps[0][lane] = points[0][lane] * originFactor;
    taps[1][lane] = (points[1][lane] - points[2][lane]) * slopeFactor;
  }
  taps[2] = points[3];
  return taps;
}

/// A weight of 0 comes back as a rounding error, which would let a huge input through.
void restoreZeros(std::array<Lanes, 9>& taps) {
  constexpr float kRoundingError = 0x1p-19F;
  Lanes largest{};
  for (const Lanes& tap : taps) {
    for (int lane = 0; lane < kPanelColumns; ++lane) {
      largest[lane] = std::max(largest[lane], std::abs(tap[lane]));
    }
  }
  for (Lanes& tap : taps) {
    for (int lane = 0; lane < kPanelColumns; ++lane) {
      tap[lane] = std::abs(tap[lane]) < kRoundingError * largest[lane] ? 0 : tap[lane];
    }
  }
}

}  // namespace

void transformWinogradWeights(int tile, int64_t inputs, int64_t outputs, const float* weights,
                              float* packed) {
  const int side = tile + 2;
  const auto coefficients = weightCoefficients(tile);
  const int64_t pointStride = packedElements(inputs, outputs);
  for (int64_t output = 0; output < outputs; output += kPanelColumns) {
    for (int64_t input = 0; input < inputs; ++input) {
      std::array<std::array<Lanes, 3>, 3> columns{};
      for (int tap = 0; tap < 9; ++tap) {
        std::copy_n(weights + (tap * inputs + input) * outputs + output,
                    std::min(kPanelColumns, outputs - output), columns[tap % 3][tap / 3].begin());
      }
      float* point = packed + output * inputs + input * kPanelColumns;
      for (int row = 0; row < side; ++row) {
        const std::array line = {combine(coefficients[row], columns[0]),
                                 combine(coefficients[row], columns[1]),
                                 combine(coefficients[row], columns[2])};
        for (int column = 0; column < side; ++column, point += pointStride) {
          std::ranges::copy(combine(coefficients[column], line), point);
        }
      }
    }
  }
}

void recoverWinogradWeights(int tile, int64_t inputs, const float* packed, int64_t pointStride,
                            float* weights) {
  const int side = tile + 2;
  const auto coefficients = weightCoefficients(tile);
  const float originFactor = 1 / coefficients[0][0];
  const float slopeFactor = 1 / (2 * coefficients[1][1]);
  const std::array used = {0, 1, 2, side - 1};
  for (int64_t input = 0; input < inputs; ++input, packed += kPanelColumns) {
    std::array<std::array<Lanes, 4>, 3> rows;
    for (size_t column = 0; column < used.size(); ++column) {
      std::array<Lanes, 4> points;
      for (size_t row = 0; row < used.size(); ++row) {
        std::copy_n(packed + (used[row] * side + used[column]) * pointStride, kPanelColumns,
                    points[row].begin());
      }
      const std::array<Lanes, 3> line = tapsOf(points, originFactor, slopeFactor);
      for (size_t row = 0; row < rows.size(); ++row) rows[row][column] = line[row];
    }
    std::array<Lanes, 9> taps;
    for (size_t row = 0; row < rows.size(); ++row) {
      std::ranges::copy(tapsOf(rows[row], originFactor, slopeFactor), &taps[3 * row]);
    }
    restoreZeros(taps);
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      std::ranges::copy(taps[tap], weights + (tap * inputs + input) * kPanelColumns);
    }
  }
}

WinogradTransforms winogradTransforms(int tile, Isa isa) {
  const auto energies = RLX_FOR_ISA(isa, dense::energiesOfFour);
  if (tile == 2) {
    return {RLX_FOR_ISA(isa, dense::transformInput<2>), energies,
            RLX_FOR_ISA(isa, dense::transformOutput<2>)};
  }
  return {RLX_FOR_ISA(isa, dense::transformInput<4>), energies,
          RLX_FOR_ISA(isa, dense::transformOutput<4>)};
}

}  // namespace rlx::cpu
#endif
