#include "kernels/cpu/dense/matmul.h"

#include <catch2/generators/catch_generators.hpp>

#include "tests/kernels/dense/dense_harness.h"

namespace rlx::cpu {
namespace {

using testing::Guarded;
using testing::randomFloats;

enum class Right : uint8_t { Packed, RowMajor, Transposed };

void checkMatMul(const ProductSize& size, Right right, bool sharesRight = false) {
  const auto [batches, rows, columns, depth] = size;
  CAPTURE(batches, rows, columns, depth, right, sharesRight);
  const MatMulShape shape{.rows = rows,
                          .columns = columns,
                          .depth = depth,
                          .aRowStride = depth + 3,
                          .yRowStride = columns,
                          .packed = right == Right::Packed,
                          .bRowStride = right == Right::Transposed ? 1 : columns,
                          .bColumnStride = right == Right::Transposed ? depth : 1,
                          .batchRank = 1,
                          .batch = {batches},
                          .aBatchStrides = {rows * (depth + 3)},
                          .bBatchStrides = {sharesRight ? 0 : depth * columns},
                          .yBatchStrides = {rows * columns}};
  const Guarded<float> a(randomFloats(batches * rows * shape.aRowStride, 1));
  const Guarded<float> b(randomFloats(std::max<int64_t>(batches, 1) * depth * columns, 2));
  std::vector<double> sums(batches * rows * columns);
  for (int64_t row = 0; row < batches * rows; ++row) {
    const float* left = a.data() + row * shape.aRowStride;
    for (int64_t column = 0; column < columns; ++column) {
      const float* weights =
          b.data() + row / rows * shape.bBatchStrides[0] + column * shape.bColumnStride;
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += double{left[k]} * weights[k * shape.bRowStride];
      sums[row * columns + column] = sum;
    }
  }
  const Guarded<float> packed(packedElements(depth, columns));
  packPanels({b.data(), depth, columns, columns, 1}, packed.data());
  testing::checkProduct(
      [&](const Context& context) {
        return MatMulKernel(shape, context.isa, context.workerCount());
      },
      a.data(), shape.packed ? packed.data() : b.data(), sums, columns,
      testing::toleranceFor(depth));
}

TEST_CASE("matmul is right for every tile and remainder") {
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const int64_t columns : {1, 8, 15, 16, 24, 37, 48, 64, 91, 147}) {
      checkMatMul({1, rows, columns, 11}, Right::Packed);
    }
  }
}

TEST_CASE("matmul is right across blocks of rows, columns and depth") {
  for (const Right right : {Right::Packed, Right::RowMajor, Right::Transposed}) {
    checkMatMul({1, 301, 35, 70}, right);
    checkMatMul({1, 9, 560, 90}, right);
    checkMatMul({1, 14, 40, 1601}, right);
    checkMatMul({1, 1, 592, 530}, right);
  }
}

TEST_CASE("matmul is right for tiny matrices and for vectors") {
  for (const Right right : {Right::Packed, Right::RowMajor, Right::Transposed}) {
    for (const int64_t depth : {1, 2, 3, 4, 9}) {
      for (const int64_t columns : {1, 3, 4, 12}) checkMatMul({1, 3, columns, depth}, right);
    }
    checkMatMul({1, 300, 1, 77}, right);
    checkMatMul({1, 2, 700, 16}, right);
  }
  checkMatMul({900, 4, 4, 4}, Right::RowMajor);
  checkMatMul({3, 1, 50, 64}, Right::Transposed);
}

TEST_CASE("matmul is right for one row read in streams") {
  for (const int64_t columns : {191, 192, 200, 333, 512, 1100}) {
    checkMatMul({1, 1, columns, 259}, Right::Packed);
  }
  checkMatMul({1, 1, 210, 8300}, Right::Packed);
}

TEST_CASE("matmul is right for a few rows read in streams, and for many tiles") {
  for (const int64_t rows : {3, 5, 8, 17, 48, 53}) {
    for (const int64_t columns : {64, 200}) checkMatMul({1, rows, columns, 29}, Right::Packed);
  }
  checkMatMul({1, 5, 530, 790}, Right::Packed);
}

TEST_CASE("the order of reading the weights changes no bit") {
  const int64_t rows = GENERATE(1, 5);
  const MatMulShape shape{.rows = rows,
                          .columns = 1000,
                          .depth = 270,
                          .aRowStride = 270,
                          .yRowStride = 1000,
                          .packed = true};
  const std::vector<float> a = randomFloats(rows * shape.depth, 1);
  const std::vector<float> b = randomFloats(packedElements(shape.depth, shape.columns), 2);
  testing::forEachContext([&](const Context& context) {
    MatMulKernel kernel(shape, context.isa, context.workerCount());
    const auto run = [&] {
      std::vector<float> y(rows * shape.columns);
      kernel.turn();
      kernel.run(context, a.data(), b.data(), y.data());
      return y;
    };
    const std::vector<float> streamed = run();
    CHECK(std::ranges::count(streamed, 0.0F) == 0);
    kernel.expectRepeats();
    CHECK(run() == streamed);
    CHECK(run() == streamed);
  });
}

TEST_CASE("with packed weights a row has the same bits among any number of rows") {
  constexpr int64_t kMostRows = 53;
  const auto [depth, columns] =
      GENERATE(std::pair<int64_t, int64_t>{1541, 200}, std::pair<int64_t, int64_t>{9, 12});
  const std::vector<float> a = randomFloats(kMostRows * depth, 1);
  const std::vector<float> b = randomFloats(packedElements(depth, columns), 2);
  const std::vector<float> bias = randomFloats(columns, 3);
  const std::vector<float> residual = randomFloats(kMostRows * columns, 4);
  testing::forEachContext([&](const Context& context) {
    const auto run = [&](int64_t rows) {
      std::vector<float> y(rows * columns);
      const MatMulShape shape{.rows = rows,
                              .columns = columns,
                              .depth = depth,
                              .aRowStride = depth,
                              .yRowStride = columns,
                              .packed = true};
      MatMulKernel(shape, context.isa, context.workerCount())
          .run(context, a.data(), b.data(), y.data(), {bias.data(), residual.data(), columns});
      return y;
    };
    const std::vector<float> all = run(kMostRows);
    for (const int64_t rows : {1, 2, 3, 6, 8}) {
      const std::vector<float> few = run(rows);
      CHECK(std::equal(few.begin(), few.end(), all.begin()));
    }
  });
}

TEST_CASE("matmul takes batches with their own or a shared right-hand side") {
  checkMatMul({12, 33, 32, 40}, Right::RowMajor);
  checkMatMul({12, 33, 33, 40}, Right::Transposed);
  checkMatMul({50, 2, 3, 2}, Right::RowMajor);
  checkMatMul({5, 7, 20, 9}, Right::Packed, true);
  checkMatMul({5, 1, 20, 9}, Right::Transposed, true);
}

TEST_CASE("matmul takes empty shapes") {
  for (const Right right : {Right::Packed, Right::RowMajor}) {
    checkMatMul({1, 3, 5, 0}, right);
    checkMatMul({1, 20, 16, 0}, right);
    checkMatMul({1, 0, 5, 4}, right);
    checkMatMul({1, 3, 0, 4}, right);
    checkMatMul({0, 3, 5, 4}, right);
  }
}

TEST_CASE("a NaN passes the clamp") {
  testing::forEachContext([](const Context& context) {
    constexpr int64_t kColumns = 83;
    const float a = std::nanf("");
    const std::vector<float> b(packedElements(1, kColumns), 1);
    std::vector<float> y(kColumns);
    MatMulKernel({.rows = 1, .columns = kColumns, .depth = 1, .packed = true}, context.isa, 3)
        .run(context, &a, b.data(), y.data(), {.lowest = 0, .highest = 6});
    CHECK(std::ranges::all_of(y, [](float value) { return std::isnan(value); }));
  });
}

TEST_CASE("the integer matmul is exact on large integers") {
  constexpr uint64_t kLarge = (uint64_t{1} << 60) + 1;
  const std::vector<uint64_t> a = {kLarge, ~uint64_t{0}, 2, 3};
  const std::vector<uint64_t> b = {1, 2, 3, 4};
  std::vector<uint64_t> y(4);
  integerMatMul(
      {}, {.rows = 2, .columns = 2, .depth = 2, .aRowStride = 2, .yRowStride = 2, .bRowStride = 2},
      a.data(), b.data(), y.data());
  CHECK(y == std::vector<uint64_t>{kLarge - 3, 2 * kLarge - 4, 11, 16});
}

}  // namespace
}  // namespace rlx::cpu
