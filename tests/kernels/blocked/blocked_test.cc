#include <cmath>
#include <limits>

#include "kernels/cpu/blocked/gather.h"
#include "kernels/cpu/blocked/matmul.h"
#include "tests/kernels/blocked/blocked_harness.h"

namespace rlx::cpu {
namespace {

using testing::Guarded;
using testing::kBlockedFormats;
using testing::RandomBlocks;
using testing::withSize;

/// The kernel in the form that `checkProduct` calls.
struct FloatPointerKernel {
  BlockedMatMulKernel kernel;

  int64_t scratchBytes() const { return kernel.scratchBytes(); }
  void run(const Context& context, const float* a, const float* b, float* y,
           const Epilogue& epilogue = {}) const {
    kernel.run(context, a, reinterpret_cast<const std::byte*>(b), y, epilogue);
  }
};

void checkMatMul(const RandomBlocks& b, int64_t rows) {
  const BlockedLayout& layout = b.layout();
  const int64_t stride = layout.depth + 3;
  // The gaps between rows stay NaN.
  const Guarded<float> a(rows * stride);
  for (int64_t row = 0; row < rows; ++row) {
    std::ranges::copy(testing::randomFloats(layout.depth, row + 1), a.data() + row * stride);
  }
  const std::vector<double> sums = b.times(a.data(), rows, stride);
  for (const bool roundsInputs : {false, true}) {
    if (roundsInputs && !layout.hasCodes()) continue;
    CAPTURE(b.text(), rows, roundsInputs);
    // Each input is off by up to 2^-16, and those errors add like a random walk.
    const double rounding = roundsInputs ? 2 * std::sqrt(layout.depth) / 65536 : 0;
    const BlockedMatMulShape shape{layout, rows, stride, layout.columns, roundsInputs};
    testing::checkProduct(
        [&](const Context& context) {
          return FloatPointerKernel{{shape, context.isa, context.workerCount()}};
        },
        a.data(), reinterpret_cast<const float*>(b.data()), sums, layout.columns,
        testing::toleranceFor(layout.depth) + rounding);
  }
}

TEST_CASE("a blocked matmul is right for every format, tile and remainder") {
  for (const BlockedLayout& format : kBlockedFormats) {
    for (const auto& [depth, columns] : {std::pair{1, 1}, {16, 16}, {33, 47}, {150, 91}}) {
      const RandomBlocks b(withSize(format, depth, columns));
      for (const int64_t rows : {0, 1, 2, 3, 4, 7}) checkMatMul(b, rows);
    }
  }
}

TEST_CASE("a blocked matmul is right across bands of rows, parts of columns and steps of depth") {
  for (const BlockedLayout& format : kBlockedFormats) {
    checkMatMul(RandomBlocks(withSize(format, 40, 20)), 301);
    checkMatMul(RandomBlocks(withSize(format, 3100, 17)), 37);
    const RandomBlocks wide(withSize(format, 300, 590));
    for (const int64_t rows : {1, 5}) checkMatMul(wide, rows);
  }
}

TEST_CASE("rounded inputs keep the size of each row, and a NaN spoils only its own") {
  constexpr int64_t kDepth = 70;
  constexpr int64_t kColumns = 20;
  const std::array factors = {1e30F, std::numeric_limits<float>::quiet_NaN(), 1e-30F, 0.0F, 1.0F};
  const auto rows = std::ssize(factors);
  const Guarded<float> a(testing::randomFloats(rows * kDepth, 1));
  for (int64_t index = 0; index < a.size(); ++index) a[index] *= factors[index / kDepth];
  for (const BlockedLayout& format : kBlockedFormats) {
    const RandomBlocks b(withSize(format, kDepth, kColumns));
    const std::vector<double> sums = b.times(a.data(), rows, kDepth);
    testing::forEachContext([&](Context context) {
      const BlockedMatMulKernel kernel({b.layout(), rows, kDepth, kColumns, true}, context.isa,
                                       context.workerCount());
      const Guarded<std::byte> scratch(kernel.scratchBytes());
      context.scratch = scratch.data();
      const Guarded<float> y(rows * kColumns);
      kernel.run(context, a.data(), b.data(), y.data(), {});
      for (int64_t index = 0; index < y.size(); ++index) {
        const float factor = factors[index / kColumns];
        CAPTURE(b.text(), index, y[index], sums[index]);
        CHECK((std::isnan(factor) ? std::isnan(y[index])
                                  : std::abs(y[index] - sums[index]) <= 3e-4 * factor));
      }
    });
  }
}

TEST_CASE("a column is read exactly from every format") {
  std::vector<BlockedLayout> formats(kBlockedFormats.begin(), kBlockedFormats.end());
  formats.push_back({.format = BlockFormat::Float32});
  for (const BlockedLayout& format : formats) {
    for (const int64_t depth : {1, 32, 131}) {
      const RandomBlocks matrix(withSize(format, depth, 35));
      testing::forEachContext([&](const Context& context) {
        for (const int64_t column : {0, 7, 15, 16, 34}) {
          CAPTURE(matrix.text(), column);
          const Guarded<float> y(depth);
          readColumn(context.isa, matrix.layout(), matrix.data(), column, y.data());
          CHECK(y.values() == matrix.column(column));
        }
      });
    }
  }
}

}  // namespace
}  // namespace rlx::cpu
