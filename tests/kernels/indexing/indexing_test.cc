#include <cmath>
#include <numeric>
#include <random>

#include "kernels/cpu/indexing/gather.h"
#include "kernels/cpu/indexing/scatter.h"
#include "kernels/cpu/indexing/selection.h"
#include "tests/support/kernel_harness.h"

namespace rlx::cpu {
namespace {
using testing::Guarded;
using Floats = std::vector<float>;
using Longs = std::vector<int64_t>;

Floats counting(int64_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

TEST_CASE("slices are gathered, and summed back, by tuples of indices") {
  std::mt19937 random(6);
  for (int trial = 0; trial < 24; ++trial) {
    const SliceIndexing shape{.outer = 1 + trial % 3,
                              .depth = 2,
                              .bounds = {5, 7},
                              .positions = trial * 53 % 600,
                              .inner = trial % 4 * 21 + 1,
                              .isBatched = trial % 5 == 0,
                              .indexType = ElementType::Int32};
    const Guarded<float> data(counting(shape.outer * 35 * shape.inner));
    const Guarded<int32_t> indices(shape.outer * shape.positions * 2);
    std::generate_n(indices.data(), indices.size(), [&] { return int32_t(random() % 10) - 5; });
    Floats expected;
    Floats sums = data.values();
    for (int64_t part = 0; part < shape.outer; ++part) {
      for (int64_t position = 0; position < shape.positions; ++position) {
        const int32_t* tuple =
            &indices[((shape.isBatched ? part * shape.positions : 0) + position) * 2];
        const int64_t slice = (part * 5 + (tuple[0] + 5) % 5) * 7 + (tuple[1] + 7) % 7;
        for (int64_t place = slice * shape.inner; place < (slice + 1) * shape.inner; ++place) {
          expected.push_back(data[place]);
          sums[place] += data[place];
        }
      }
    }
    testing::forEachContext([&](const Context& context) {
      const Guarded<float> slices(std::ssize(expected));
      CHECK_FALSE(gatherSlices(context, shape, data.data(), indices.data(), slices.data()));
      CHECK(slices.values() == expected);
    });
    CHECK_FALSE(
        scatterSlices(shape, ScatterMode::Add, indices.data(), expected.data(), data.data()));
    CHECK(data.values() == sums);
  }
}

TEST_CASE("an index out of range is reported, and nothing is written") {
  const Guarded<float> data(counting(3));
  const Longs indices = {0, INT64_MIN, 3};
  const Floats updates = {7, 8, 9};
  const IndexFault fault = scatterSlices({.bounds = {3}, .positions = 3}, ScatterMode::Replace,
                                         indices.data(), updates.data(), data.data());
  CHECK((fault && fault->index == INT64_MIN && fault->bound == 3));
  CHECK(data.values() == counting(3));
  const ElementIndexing shape{1, {1}, 0, 3, {1}, {1}, {1}};
  CHECK(gatherElements({}, shape, updates.data(), &indices[2], data.data()));
}

TEST_CASE("elements are gathered and scattered along one axis") {
  const Guarded<float> data(counting(9));
  const Longs indices = {2, -3, 1, 0};
  const Guarded<float> elements(4);
  ElementIndexing shape{2, {2, 2}, 0, 3, {3, 1}, {2, 1}, {2, 1}};
  CHECK_FALSE(gatherElements({}, shape, data.data(), indices.data(), elements.data()));
  CHECK(elements.values() == Floats{6, 1, 3, 1});

  const Floats updates = {9, 5, 0, 4};
  CHECK_FALSE(
      scatterElements(shape, ScatterMode::Max, indices.data(), updates.data(), data.data()));
  CHECK(data.values() == Floats{0, 5, 2, 3, 4, 5, 9, 7, 8});

  shape.indexStrides = {2, 0};
  CHECK_FALSE(gatherElements({}, shape, data.data(), indices.data(), elements.data()));
  CHECK(elements.values() == Floats{9, 7, 3, 4});
}

TEST_CASE("non-zero coordinates are packed by axis") {
  const Guarded<uint8_t> flags(std::vector<uint8_t>(21));
  flags[1] = flags[17] = flags[20] = 1;
  const Guarded<int64_t> coordinates(42);
  REQUIRE(findNonZero(2, {3, 7}, flags.data(), coordinates.data()) == 3);
  CHECK(Longs(coordinates.data(), coordinates.data() + 6) == Longs{0, 2, 2, 1, 3, 6});
}

TEST_CASE("suppression keeps the best of overlapping boxes") {
  const Floats boxes = {0, 0, 1, 1, 1, 1.1F, 0, 0.1F, 5, 5, 6, 6, 8, 8, 9, 9};
  const Floats scores = {0.8F, 0.9F, 0.9F, 0.1F};
  const float least = 0.1F;
  const SuppressionShape shape{.batches = 1, .classes = 1, .boxes = 4, .limit = 4};
  const Guarded<std::byte> scratch(suppressionScratchBytes(shape));
  Longs selected(12);
  selected.resize(3 * suppressNonMaxima({.scratch = scratch.data()}, shape,
                                        {boxes.data(), scores.data(), 0.5F, &least},
                                        selected.data()));
  CHECK(selected == Longs{0, 0, 1, 0, 0, 2});
}

TEST_CASE("unique rows come sorted or in order of appearance") {
  const Floats values = {2, std::nanf(""), 1, 2, std::nanf("")};
  for (const bool isSorted : {false, true}) {
    const UniqueShape shape{.rows = 5, .isSorted = isSorted};
    const Guarded<std::byte> scratch(uniqueScratchBytes(shape));
    Longs first(3);
    Longs groups(5);
    Longs sizes(3);
    CHECK(findUniqueRows({.scratch = scratch.data()}, shape, values.data(),
                         {first.data(), groups.data(), sizes.data()}) == 3);
    CHECK(first == (isSorted ? Longs{2, 0, 1} : Longs{0, 1, 2}));
    CHECK(groups == (isSorted ? Longs{1, 2, 0, 1, 2} : Longs{0, 1, 2, 0, 1}));
    CHECK(sizes == (isSorted ? Longs{1, 2, 2} : Longs{2, 2, 1}));
  }
}

}  // namespace
}  // namespace rlx::cpu
