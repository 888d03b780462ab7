// The blocked CUDA kernels, run on the host.
#include "tests/kernels/blocked/emulated_device.h"

#include <limits>

#include "tests/kernels/blocked/blocked_harness.h"

namespace rlx::cuda {
namespace {

using cpu::BlockedLayout;
using testing::EmulatedLaunch;
using testing::Guarded;
using testing::kBlockedFormats;
using testing::RandomBlocks;
using testing::withSize;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr std::array kTypes = {ElementType::Float32, ElementType::Float16, ElementType::Bfloat16};

/// The largest relative error of rounding a float32 to the type.
double roundingOf(ElementType type) {
  if (type == ElementType::Float32) return 0;
  return std::ldexp(1.0, type == ElementType::Float16 ? -11 : -8);
}

/// A guarded matrix of any float type, whose rows are `gap` NaNs apart, after `skipped` more.
class Rows {
 public:
  Rows(ElementType type, int64_t rows, int64_t columns, int64_t gap = 0, int64_t skipped = 0)
      : type_(type),
        rows_(rows),
        columns_(columns),
        stride_(columns + gap),
        skipped_(skipped),
        bytes_(rows == 0 ? 0 : (skipped + rows * stride_ - gap) * elementSize(type)) {}

  std::byte* at(int64_t row = 0, int64_t column = 0) const {
    return bytes_.data() + (skipped_ + row * stride_ + column) * elementSize(type_);
  }
  int64_t stride() const { return stride_; }
  std::vector<std::byte> bytes() const { return bytes_.values(); }

  /// Returns the values as they were stored.
  std::vector<float> randomize(uint32_t seed) const {
    std::vector<float> values = testing::randomFloats(rows_ * columns_, seed);
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      values[index] =
          testing::storeFloat(values[index], type_, at(index / columns_, index % columns_));
    }
    return values;
  }

  float value(int64_t row, int64_t column) const {
    float result = 0;
    cpu::convert(cpu::Isa::Baseline, type_, at(row, column), ElementType::Float32, &result, 1);
    return result;
  }

  /// How many elements are further from `expected` than `tolerance` and their own rounding allow,
  /// or lie in a gap and were written.
  int64_t mistakes(const std::vector<double>& expected, double tolerance) const {
    int64_t count = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < columns_; ++column) {
        const double wanted = expected[row * columns_ + column];
        const double bound = tolerance + (std::abs(wanted) + tolerance) * roundingOf(type_);
        count += std::abs(value(row, column) - wanted) <= bound ? 0 : 1;
      }
      for (int64_t column = columns_; column < stride_ && row + 1 < rows_; ++column) {
        count += std::isnan(value(row, column)) ? 0 : 1;
      }
    }
    return count;
  }

 private:
  ElementType type_;
  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
  int64_t skipped_;
  Guarded<std::byte> bytes_;
};

void multiply(const RandomBlocks& b, ElementType type, int64_t rows, const Rows& a, const Rows& y,
              const Epilogue& epilogue = {.lowest = -kInfinity, .highest = kInfinity},
              EmulatedLaunch launch = {}) {
  startProduct(launch, {b.layout(), b.data()},
               {type, rows, a.at(), a.stride(), y.at(), y.stride(), epilogue});
}

/// With `isAligned`, the rows of a are such that they are loaded in packets.
void checkProduct(const RandomBlocks& b, ElementType type, int64_t rows, bool isAligned) {
  const int64_t depth = b.layout().depth;
  const int64_t columns = b.layout().columns;
  CAPTURE(b.text(), nameOf(type), rows, isAligned);
  const Rows a(type, rows, depth, isAligned ? roundUp(depth, 8) - depth : 1, isAligned ? 0 : 1);
  std::vector<double> sums = b.times(a.randomize(1).data(), rows, depth);
  const double tolerance = testing::toleranceFor(depth);
  const Rows y(type, rows, columns, 3, 1);
  multiply(b, type, rows, a, y);
  CHECK(y.mistakes(sums, tolerance) == 0);

  const Rows bias(type, 1, columns);
  const Rows residual(type, rows, columns, 5);
  const std::vector<float> biases = bias.randomize(2);
  const std::vector<float> residuals = residual.randomize(3);
  for (int64_t index = 0; index < std::ssize(sums); ++index) {
    sums[index] = std::clamp(sums[index] + biases[index % columns] + residuals[index], -1.0, 4.0);
  }
  multiply(b, type, rows, a, y, {bias.at(), residual.at(), residual.stride(), -1, 4});
  CHECK(y.mistakes(sums, tolerance) == 0);

  const Rows inPlace(type, rows, columns, 3, 1);
  inPlace.randomize(3);
  multiply(b, type, rows, a, inPlace, {bias.at(), inPlace.at(), inPlace.stride(), -1, 4},
           {.isBackward = true});
  CHECK(inPlace.bytes() == y.bytes());
}

TEST_CASE("the device's blocked product is right for every format, type and remainder") {
  for (const BlockedLayout& format : kBlockedFormats) {
    for (const auto& [depth, columns] : {std::pair{1, 1}, {32, 16}, {139, 35}}) {
      const RandomBlocks b(withSize(format, depth, columns));
      for (const ElementType type : kTypes) {
        for (const bool isAligned : {false, true}) {
          for (const int64_t rows : {1, 3}) checkProduct(b, type, rows, isAligned);
        }
      }
    }
  }
}

TEST_CASE("the device's blocked product is right across bands of rows and rounds of depth") {
  for (const BlockedLayout& format : kBlockedFormats) {
    const RandomBlocks shallow(withSize(format, 40, 50));
    for (const int64_t rows : {0, 2, 8, 9, 23}) checkProduct(shallow, kTypes[rows % 3], rows, true);
    const RandomBlocks deep(withSize(format, 2101, 17));
    for (const int64_t rows : {1, 2}) checkProduct(deep, ElementType::Float32, rows, true);
  }
}

TEST_CASE("a row of the device's blocked product doesn't depend on the others") {
  constexpr int64_t kRows = 10;
  constexpr int64_t kDepth = 90;
  constexpr int64_t kColumns = 19;
  constexpr ElementType kType = ElementType::Float32;
  const Epilogue rectifier{.lowest = 0, .highest = kInfinity};
  for (const BlockedLayout& format : kBlockedFormats) {
    const RandomBlocks b(withSize(format, kDepth, kColumns));
    CAPTURE(b.text());
    const Rows a(kType, kRows, kDepth);
    a.randomize(1);
    testing::storeFloat(std::numeric_limits<float>::quiet_NaN(), kType, a.at(1, 7));
    const Rows together(kType, kRows, kColumns);
    together.randomize(2);
    multiply(b, kType, kRows, a, together, rectifier);
    for (int64_t row = 0; row < kRows; ++row) {
      const Rows lone(kType, 1, kDepth);
      std::copy(a.at(row), a.at(row + 1), lone.at());
      const Rows alone(kType, 1, kColumns);
      multiply(b, kType, 1, lone, alone, rectifier);
      CHECK(std::equal(alone.at(), alone.at(1), together.at(row)));
      CHECK(std::isnan(together.value(row, 0)) == (row == 1));
    }
  }
}

TEST_CASE("the device expands every format into every type") {
  for (const BlockedLayout& format : kBlockedFormats) {
    for (const auto& [depth, columns] : {std::pair{1, 1}, {64, 32}, {531, 37}}) {
      const RandomBlocks b(withSize(format, depth, columns));
      const BlockedMatrix matrix{b.layout(), b.data()};
      for (const ElementType type : kTypes) {
        CAPTURE(b.text(), nameOf(type));
        const Rows expanded(type, 1, matrix.expandedElements());
        startExpansion(EmulatedLaunch{}, matrix, type, expanded.at());
        int64_t mistakes = 0;
        for (int64_t index = 0; index < int64_t{depth} * columns; ++index) {
          alignas(float) std::array<std::byte, sizeof(float)> stored{};
          const int64_t column = index / depth;
          const float wanted =
              testing::storeFloat(b.at(index % depth, column), type, stored.data());
          const int64_t place = column * matrix.expandedStride() + index % depth;
          mistakes += expanded.value(0, place) == wanted ? 0 : 1;
        }
        CHECK(mistakes == 0);
      }
    }
  }
}

TEST_CASE("the device gathers columns of every format") {
  constexpr int64_t kColumns = 35;
  std::vector<int64_t> positions;
  for (int64_t index = -kColumns; index < kColumns; ++index) positions.push_back(index);
  const Guarded<int64_t> indices(positions);
  for (const BlockedLayout& format : kBlockedFormats) {
    for (const int64_t depth : {1, 32, 139}) {
      const RandomBlocks b(withSize(format, depth, kColumns));
      CAPTURE(b.text());
      std::vector<float> expected;
      for (const int64_t index : positions) {
        std::ranges::copy(b.column((index + kColumns) % kColumns), std::back_inserter(expected));
      }
      const Guarded<float> y(indices.size() * depth);
      Status status{};
      startGather(EmulatedLaunch{}, {&status, 0}, {b.layout(), b.data()}, indices.data(),
                  indices.size(), y.data());
      CHECK(y.values() == expected);
      CHECK(status.fault == Fault::None);
    }
  }
}

TEST_CASE("the device reports a column that doesn't exist, and gathers the others") {
  constexpr int64_t kDepth = 20;
  const RandomBlocks b(withSize(kBlockedFormats[1], kDepth, 35));
  for (const int64_t bad : {int64_t{35}, int64_t{-36}, INT64_MAX, INT64_MIN}) {
    const Guarded<int64_t> indices(std::vector<int64_t>{bad, 4});
    const Guarded<float> y(2 * kDepth);
    Status status{};
    startGather(EmulatedLaunch{}, {&status, 9}, {b.layout(), b.data()}, indices.data(), 2,
                y.data());
    CHECK(status.fault == Fault::IndexOutOfRange);
    CHECK(status.origin == 9);
    CHECK(status.index == bad);
    CHECK(status.bound == 35);
    CHECK(std::vector(y.data() + kDepth, y.data() + 2 * kDepth) == b.column(4));
  }
}

}  // namespace
}  // namespace rlx::cuda
