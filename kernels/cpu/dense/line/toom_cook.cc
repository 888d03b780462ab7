// Only the four operations and square roots are used, so that every host writes the same plan.
#include "kernels/cpu/dense/line/toom_cook.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/dense/packing.h"

namespace rlx::cpu {
namespace {

using Complex = std::complex<double>;

struct PointSet {
  std::vector<double> reals;    ///< Each stands for itself and its negative.
  std::vector<double> cosines;  ///< Each for four points of the unit circle.

  LineTile tile() const {
    const int64_t inputs = 2 + 2 * std::ssize(reals) + 4 * std::ssize(cosines);
    return {inputs, inputs + 2 * std::ssize(cosines)};
  }
};

/// A search chose the numbers, for the least rounding of the worst output.
std::vector<PointSet> pointSets() {
  return {
      {{1}, {}},
      {{0.69, 1.45}, {}},
      {{0.55, 1, 1.82}, {}},
      {{0.63, 1, 1.58}, {0.37}},
      {{0.52, 0.87, 1.15, 1.92}, {0.34}},
      {{0.58, 0.895, 1.117, 1.72}, {0.66, 0.225}},
      {{0.63, 0.912, 1.096, 1.59}, {0.79, 0.51, 0.175}},
      {{0.8, 1, 1.25}, {0.914, 0.777, 0.588, 0.375, 0.122}},
  };
}

Complex power(Complex base, int64_t exponent) {
  Complex result = 1;
  while (exponent-- > 0) result *= base;
  return result;
}

/// The coefficients, lowest first, of the product of (x - root) over all roots but `skipped`. With
/// one skipped, it is scaled to be 1 there.
std::vector<Complex> polynomialOf(const std::vector<Complex>& roots,
                                  std::optional<Complex> skipped) {
  std::vector<Complex> coefficients(roots.size() + 1);
  coefficients[0] = 1;
  for (const Complex root : roots) {
    if (root == skipped) continue;
    const Complex scale = skipped ? std::conj(*skipped - root) / std::norm(*skipped - root) : 1;
    for (size_t degree = roots.size(); degree > 0; --degree) {
      coefficients[degree] = (coefficients[degree - 1] - root * coefficients[degree]) * scale;
    }
    coefficients[0] *= -root * scale;
  }
  return coefficients;
}

}  // namespace

std::vector<LineTile> knownLineTiles() {
  std::vector<LineTile> tiles;
  for (const PointSet& set : pointSets()) tiles.push_back(set.tile());
  return tiles;
}

std::optional<LineTile> bestLineTile(const LineShape& shape, double spaceCost) {
  // A tile costs accuracy too, so it has to win clearly.
  constexpr double kMargin = 0.9;
  const auto weights = static_cast<double>(packedElements(shape.depth(), shape.outputs));
  std::optional<LineTile> best;
  double least = kMargin * directCost(shape);
  for (const LineTile tile : knownLineTiles()) {
    if (!tile.suits(shape)) continue;
    const double cost =
        tiledCost(shape, tile) + spaceCost * weights * static_cast<double>(tile.points);
    if (cost >= least) continue;
    best = tile;
    least = cost;
  }
  return best;
}

ToomCook::ToomCook(const LineShape& shape, LineTile tile) : shape_(shape), tile_(tile), roots_{0} {
  const std::vector<PointSet> sets = pointSets();
  const PointSet& set = *std::ranges::find(
      sets, tile.inputs, [](const PointSet& candidate) { return candidate.tile().inputs; });
  for (const double real : set.reals) {
    roots_.insert(roots_.end(), {real, -real});
    points_.push_back({real});
  }
  // A point and its conjugate give 2 Re(u v w), which is 8/3 of the sum, over the cube roots of
  // unity t, of Re(t u) Re(t v) Re(t w).
  const Complex third(-0.5, std::sqrt(0.75));
  for (const double cosine : set.cosines) {
    const Complex at(cosine, std::sqrt(1 - cosine * cosine));
    roots_.insert(roots_.end(), {at, -at, std::conj(at), -std::conj(at)});
    for (const Complex turn : {Complex(1), third, std::conj(third)}) {
      points_.push_back({at, turn, 8.0 / 3});
    }
  }
}

std::vector<float> ToomCook::inputMatrix() const {
  // The polynomial for 0 is even and that for infinity odd, so they share a row.
  const std::vector<Complex> origin = polynomialOf(roots_, 0);
  const std::vector<Complex> infinity = polynomialOf(roots_, std::nullopt);
  std::vector<float> matrix;
  matrix.reserve(tile_.pairs() * tile_.inputs);
  for (int64_t input = 0; input < tile_.inputs; ++input) {
    matrix.push_back(
        static_cast<float>((input % 2 == 0 ? origin[input] : -infinity[input]).real()));
  }
  for (const Point& point : points_) {
    for (const Complex coefficient : polynomialOf(roots_, point.at)) {
      matrix.push_back(static_cast<float>(point.weight * (point.turn * coefficient).real()));
    }
  }
  return matrix;
}

std::vector<float> ToomCook::outputMatrix() const {
  std::vector<float> matrix;
  for (int64_t output = 0; output < tile_.outputs(shape_); ++output) {
    for (const Point& point : points_) {
      matrix.push_back(static_cast<float>((point.turn * power(point.at, output)).real()));
    }
  }
  return matrix;
}

std::vector<double> ToomCook::weightFactors(int64_t point) const {
  std::vector<double> factors(shape_.taps());
  if (point < 2) {
    (point == 0 ? factors.front() : factors.back()) = 1;
    return factors;
  }
  const Point& pair = points_[point / 2 - 1];
  for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
    factors[tap] = (pair.turn * power(point % 2 == 0 ? pair.at : -pair.at, tap)).real();
  }
  return factors;
}

void ToomCook::transformWeights(const float* weights, float* packed) const {
  const int64_t depth = shape_.depth();
  const int64_t outputs = shape_.outputs;
  const int64_t rows = shape_.axis.kernel * shape_.inputs;
  std::vector<std::vector<double>> factors;
  factors.reserve(tile_.points);
  for (int64_t point = 0; point < tile_.points; ++point) factors.push_back(weightFactors(point));
  std::vector<std::array<double, kPanelColumns>> taps(shape_.taps());
  for (int64_t column = 0; column < outputs; column += kPanelColumns) {
    for (int64_t row = 0; row < depth; ++row) {
      std::ranges::fill(taps, std::array<double, kPanelColumns>{});
      for (int64_t source = row, tap = 0; source < rows; source += depth, ++tap) {
        std::copy_n(weights + source * outputs + column, std::min(kPanelColumns, outputs - column),
                    taps[tap].begin());
      }
      float* target = packed + column * depth + row * kPanelColumns;
      for (int64_t point = 0; point < tile_.points; ++point) {
        std::array<double, kPanelColumns> sums{};
        for (size_t tap = 0; tap < taps.size(); ++tap) {
          const double factor = factors[point][tap];
#pragma GCC unroll 16
          for (int lane = 0; lane < kPanelColumns; ++lane) sums[lane] += factor * taps[tap][lane];
        }
        std::ranges::copy(sums, target + point * packedElements(depth, outputs));
      }
    }
  }
}

}  // namespace rlx::cpu
