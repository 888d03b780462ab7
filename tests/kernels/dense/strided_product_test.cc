#include <cmath>
#include <random>
#include <vector>

#include <catch2/catch_template_test_macros.hpp>

#include "kernels/cpu/dense/strided/product.h"
#include "tests/support/kernel_harness.h"

namespace rlx::cpu {
namespace {

using testing::Guarded;

/// Small integers, whose sums are exact, with NaN in the gaps between the rows.
template <typename T>
struct Operand {
  Operand(int64_t rows, int64_t columns, bool isTransposed, int64_t gap)
      : stride((isTransposed ? rows : columns) + gap),
        storage((isTransposed ? columns : rows) * stride),
        matrix{storage.data(), rows, columns, isTransposed ? 1 : stride,
               isTransposed ? stride : 1} {
    std::minstd_rand random(rows + 7 * columns + 1);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) matrix(row, column) = random() % 7 - 3.0;
    }
  }

  int64_t stride;
  Guarded<T> storage;
  Matrix<T> matrix;
};

struct Sizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

template <typename T>
void checkProduct(Sizes sizes, int variant) {
  const auto [rows, columns, depth] = sizes;
  CAPTURE(rows, columns, depth, variant);
  const int64_t gap = variant >= 4 ? 70 : 0;
  const Operand<T> a(rows, depth, variant % 2 == 1, gap);
  const Operand<T> b(depth, columns, variant / 2 % 2 == 1, gap);
  const auto update = static_cast<Update>(variant % 3);
  const bool isLowerOnly = variant == 6;
  std::vector<T> sums(rows * columns);
  for (int64_t index = 0; index < rows * columns; ++index) {
    const T* left = a.matrix.at(index / columns);
    const T* right = b.matrix.at(0, index % columns);
    T sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += left[k * a.matrix.columnStride] * right[k * b.matrix.rowStride];
    }
    sums[index] = update == Update::Subtract ? -sum : sum;
  }
  const Operand<T> before(rows, columns, false, gap);
  testing::forEachContext([&](Context context) {
    const Operand<T> c(rows, columns, false, gap);
    Product<T> product{c.matrix, a.matrix, b.matrix, update};
    if (isLowerOnly) product.lastDiagonal = 0;
    const ProductMethod<T> method(product, context.isa);
    const int64_t side = std::max(rows, columns);
    CHECK(method.scratchBytes() <= productScratchBytes(depth, side, sizeof(T)));
    const Guarded<std::byte> scratch(method.scratchBytes() * context.workerCount());
    context.scratch = scratch.data();
    method.run(context, product);
    int64_t wrong = 0;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < (isLowerOnly ? std::min(row + 1, columns) : columns);
           ++column) {
        const T old = update == Update::Assign ? 0 : before.matrix(row, column);
        wrong += c.matrix(row, column) != old + sums[row * columns + column];
      }
      if (gap > 0) wrong += !std::isnan(c.matrix(row, columns));
    }
    CHECK(wrong == 0);
  });
}

TEMPLATE_TEST_CASE("a strided product is exact for every kind of shape", "", float, double) {
  const std::vector<Sizes> kinds = {
      {0, 3, 2},     {3, 0, 2},      {3, 4, 0},      {1, 1, 1},      {1, 1, 4200},  {2, 2, 2},
      {3, 3, 3},     {4, 7, 5},      {11, 31, 9},    {1, 171, 41},   {171, 1, 41},  {1, 4200, 9},
      {3, 1, 4},     {2, 150, 90},   {9, 77, 270},   {77, 9, 270},   {830, 3, 2},   {403, 1, 260},
      {7, 1100, 20}, {65, 150, 250}, {14, 300, 256}, {140, 140, 20}, {13, 530, 256}};
  for (const Sizes& sizes : kinds) {
    for (int variant = 0; variant < 8; ++variant) checkProduct<TestType>(sizes, variant);
  }
}

}  // namespace
}  // namespace rlx::cpu
