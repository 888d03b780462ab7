// Works out the matrices of Toom and Cook's method for LineKernel, ahead of time.
//
// Taps and outputs are read as polynomials, and evaluated at 0, infinity, and pairs of opposite
// numbers. Beyond three pairs, real numbers round too badly, so large tiles add points of the unit
// circle: four of those take six multiplies, and make the rounding smaller.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/cpu/dense/line/shape.h"

namespace rlx::cpu {

/// From the smallest to the largest. None rounds more than Winograd's F(4x4, 3x3).
std::vector<LineTile> knownLineTiles();

/// The tile that is expected to be fastest, or nothing where the direct kernel is. Each weight
/// that a tile adds to the plan counts as `spaceCost` multiply-adds.
std::optional<LineTile> bestLineTile(const LineShape& shape, double spaceCost);

class ToomCook {
 public:
  /// The tile is a known one that suits the shape.
  ToomCook(const LineShape& shape, LineTile tile);

  /// As LineMatrices describes them.
  std::vector<float> inputMatrix() const;
  std::vector<float> outputMatrix() const;
  /// From dense weights [kernel, inputs, outputs].
  void transformWeights(const float* weights, float* packed) const;

 private:
  using Complex = std::complex<double>;

  /// One product of a pair, whose other one takes `-at`. It sees the real part of `turn` times a
  /// polynomial's value.
  struct Point {
    Complex at;
    Complex turn = 1;
    double weight = 1;
  };

  std::vector<double> weightFactors(int64_t point) const;

  LineShape shape_;
  LineTile tile_;
  std::vector<Complex> roots_;  ///< Every finite number that is evaluated at.
  std::vector<Point> points_;   ///< For each pair but the first, which is 0 and infinity.
};

}  // namespace rlx::cpu
