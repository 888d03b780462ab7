#include "compiler/weights/balancing.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace rlx::compiler {
namespace {

constexpr int64_t kSampledColumns = 256;
/// A row is nearly constant if it varies this many times less than both its mean and a typical row.
constexpr double kConstantRatio = 8;
constexpr double kSmallestScale = 1.0 / 1024;

struct RowStatistics {
  std::vector<double> means;
  std::vector<double> deviations;
  double typicalDeviation = 0;
};

/// Over every `step`-th column.
RowStatistics statisticsOf(const Tensor& matrix, int64_t step) {
  const int64_t depth = matrix.shape()[0];
  const int64_t rowStride = matrix.strides()[0];
  RowStatistics rows{std::vector<double>(depth), std::vector<double>(depth)};
  double count = 0;
  for (int64_t column = 0; column < matrix.shape()[1]; column += step, ++count) {
    const float* values = matrix.data<float>() + column * matrix.strides()[1];
    for (int64_t k = 0; k < depth; ++k) {
      const double value = values[k * rowStride];
      rows.means[k] += value;
      rows.deviations[k] += value * value;
    }
  }
  for (int64_t k = 0; k < depth; ++k) {
    const double mean = rows.means[k] /= count;
    rows.deviations[k] = std::sqrt(std::max(rows.deviations[k] / count - mean * mean, 0.0));
  }
  std::vector<double> sorted = rows.deviations;
  std::ranges::sort(sorted);
  rows.typicalDeviation = sorted[depth / 2];
  return rows;
}

bool hasConstantRow(const RowStatistics& rows) {
  for (size_t k = 0; k < rows.means.size(); ++k) {
    const double limit = std::min(std::abs(rows.means[k]), rows.typicalDeviation) / kConstantRatio;
    if (rows.deviations[k] < limit) return true;
  }
  return false;
}

}  // namespace

std::optional<BalancedMatrix> balanceRows(const Tensor& matrix) {
  const int64_t depth = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  if (columns < kSampledColumns ||
      !hasConstantRow(statisticsOf(matrix, columns / kSampledColumns))) {
    return {};
  }
  const RowStatistics rows = statisticsOf(matrix, 1);
  std::vector<double> ratios;
  ratios.reserve(rows.deviations.size());
  for (const double deviation : rows.deviations) {
    ratios.push_back(std::clamp(deviation / rows.typicalDeviation, kSmallestScale, 1.0));
  }
  BalancedMatrix result{.scales = Tensor::fromDoubles(ElementType::Float32, {depth}, ratios),
                        .means = Tensor::fromDoubles(ElementType::Float32, {depth}, rows.means)};
  const auto* scales = result.scales.data<float>();
  const auto* means = result.means.data<float>();
  const int64_t rowStride = matrix.strides()[0];
  Tensor transposed = Tensor::allocate(ElementType::Float32, {columns, depth});
  auto* target = transposed.mutableData<float>();
  for (int64_t column = 0; column < columns; ++column) {
    const float* values = matrix.data<float>() + column * matrix.strides()[1];
    for (int64_t k = 0; k < depth; ++k) *target++ = (values[k * rowStride] - means[k]) / scales[k];
  }
  result.matrix = transposed.view({depth, columns}, {1, depth});
  return result;
}

}  // namespace rlx::compiler
