#include <cmath>
#include <limits>

#include "kernels/cpu/blocked/gather.h"
#include "kernels/cpu/blocked/matmul.h"
#include "tests/kernels/blocked/blocked_harness.h"

namespace rlx::cpu {
namespace {

using testing::cpuFormats;
using testing::Guarded;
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
  for (const BlockedLayout& format : cpuFormats()) {
    for (const auto& [depth, columns] : {std::pair{1, 1}, {16, 16}, {33, 47}, {150, 91}}) {
      const RandomBlocks b(withSize(format, depth, columns));
      for (const int64_t rows : {0, 1, 2, 3, 4, 5, 7, 12}) checkMatMul(b, rows);
    }
  }
}

TEST_CASE("a blocked matmul is right across bands of rows, parts of columns and steps of depth") {
  for (const BlockedLayout& format : cpuFormats()) {
    checkMatMul(RandomBlocks(withSize(format, 40, 20)), 301);
    checkMatMul(RandomBlocks(withSize(format, 3100, 17)), 37);
    const RandomBlocks wide(withSize(format, 300, 590));
    for (const int64_t rows : {1, 5}) checkMatMul(wide, rows);
  }
}

/// With rounded inputs, and dense rows. y starts as the residual.
void multiply(Context context, const BlockedLayout& layout, const std::byte* b, int64_t rows,
              const float* a, float* y, const float* bias = nullptr) {
  const BlockedMatMulKernel kernel({layout, rows, layout.depth, layout.columns, true}, context.isa,
                                   context.workerCount());
  const Guarded<std::byte> scratch(kernel.scratchBytes());
  context.scratch = scratch.data();
  kernel.run(context, a, b, y, {.bias = bias, .residual = y, .residualStride = layout.columns});
}

TEST_CASE("a row has the same bits alone and among any number of others") {
  constexpr int64_t kRows = 31;
  constexpr int64_t kDepth = 810;
  constexpr int64_t kColumns = 85;
  const Guarded<float> a(testing::randomFloats(kRows * kDepth, 1));
  const Guarded<float> bias(testing::randomFloats(kColumns, 2));
  const std::vector<float> residual = testing::randomFloats(kRows * kColumns, 3);
  for (const BlockedLayout& format : cpuFormats()) {
    const RandomBlocks b(withSize(format, kDepth, kColumns));
    testing::forEachContext([&](const Context& context) {
      const auto inGroupsOf = [&](int64_t size) {
        const Guarded<float> y(residual);
        for (int64_t row = 0; row < kRows; row += size) {
          multiply(context, b.layout(), b.data(), std::min(size, kRows - row),
                   a.data() + row * kDepth, y.data() + row * kColumns, bias.data());
        }
        return y.values();
      };
      const std::vector<float> alone = inGroupsOf(1);
      for (const int64_t size : {2, 5, 7, 18, 31}) {
        CAPTURE(b.text(), size);
        CHECK(inGroupsOf(size) == alone);
      }
    });
  }
}

TEST_CASE("the largest codes times the largest inputs overflow no sum") {
  constexpr int64_t kDepth = 2 * kMaxCodeBlockDepth;
  const BlockedLayout layout{BlockFormat::Int8, kDepth, kPanelColumns, kMaxCodeBlockDepth, true};
  for (const int code : {0, 255}) {
    const Guarded<std::byte> b(std::vector(layout.bytes(), static_cast<std::byte>(code)));
    for (int64_t block = 0; block < layout.blocks(); ++block) {
      std::fill_n(reinterpret_cast<float*>(b.data() + block * layout.blockBytes()), kPanelColumns,
                  1.0F);
    }
    for (const auto& [rows, input] : {std::pair{1, 1.0F}, {4, -1.0F}, {30, 1.0F}, {30, -1.0F}}) {
      const Guarded<float> a(std::vector(rows * kDepth, input));
      const std::vector<double> sums(rows * kPanelColumns, input * kDepth * (code - 128));
      testing::forEachContext([&](const Context& context) {
        const Guarded<float> y(std::vector(rows * kPanelColumns, 0.0F));
        multiply(context, layout, b.data(), rows, a.data(), y.data());
        CHECK(testing::largestError(y.data(), sums) < 0.01);
      });
    }
  }
}

TEST_CASE("one infinity or NaN leaves nothing finite in its row, and the others as they were") {
  constexpr int64_t kDepth = 70;
  constexpr int64_t kColumns = 20;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const BlockedLayout& format : cpuFormats()) {
    const RandomBlocks b(withSize(format, kDepth, kColumns));
    for (const auto& [rows, value] :
         {std::pair{1, kInfinity}, {3, -kInfinity}, {4, -std::nanf("")}, {30, kInfinity}}) {
      const Guarded<float> a(testing::randomFloats(rows * kDepth, 1));
      const std::vector<double> sums = b.times(a.data(), rows, kDepth);
      a[kDepth - 1] = value;
      testing::forEachContext([&](const Context& context) {
        CAPTURE(b.text(), rows);
        const Guarded<float> y(std::vector(rows * kColumns, 0.0F));
        multiply(context, b.layout(), b.data(), rows, a.data(), y.data());
        CHECK(
            std::none_of(y.data(), y.data() + kColumns, [](float x) { return std::isfinite(x); }));
        CHECK(testing::largestError(y.data() + kColumns, {sums.begin() + kColumns, sums.end()}) <
              3e-4);
      });
    }
  }
}

TEST_CASE("rounded inputs keep the size of each row, and a NaN spoils only its own") {
  constexpr int64_t kDepth = 70;
  constexpr int64_t kColumns = 20;
  const std::array factors = {1e30F, std::numeric_limits<float>::quiet_NaN(), 1e-30F, 0.0F, 1.0F};
  const auto rows = std::ssize(factors);
  const Guarded<float> a(testing::randomFloats(rows * kDepth, 1));
  for (int64_t index = 0; index < a.size(); ++index) a[index] *= factors[index / kDepth];
  for (const BlockedLayout& format : cpuFormats()) {
    const RandomBlocks b(withSize(format, kDepth, kColumns));
    const std::vector<double> sums = b.times(a.data(), rows, kDepth);
    testing::forEachContext([&](const Context& context) {
      const Guarded<float> y(std::vector(rows * kColumns, 0.0F));
      multiply(context, b.layout(), b.data(), rows, a.data(), y.data());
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
  std::vector<BlockedLayout> formats = cpuFormats();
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
