#include "kernels/cpu/elementwise/copy.h"

#include "tests/kernels/elementwise/random_views.h"
#include "tests/support/kernel_harness.h"

namespace rlx::cpu {
namespace {
using testing::Guarded;

TEST_CASE("a strided copy moves every element and nothing else") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 800; ++trial) {
    INFO("trial " << trial);
    const testing::Extents extents =
        testing::randomExtents(random, trial % 20 == 0 ? 150000 : 9000);
    const testing::RandomView from(random, extents, true);
    const testing::RandomView to(random, extents, false);
    const int size = trial % 2 == 0 ? 4 : 1 << (random() % 4);
    CopyShape shape{static_cast<int>(extents.size()), {}, from.strides, to.strides, size};
    std::ranges::copy(extents, shape.extents.begin());
    const Guarded<uint8_t> source(from.capacity * size);
    std::generate_n(source.data(), source.size(), std::ref(random));
    std::vector<uint8_t> expected(to.capacity * size, 0xFF);
    for (size_t index = 0; index < to.places.size(); ++index) {
      std::memcpy(&expected[to.places[index] * size], &source[from.places[index] * size], size);
    }
    testing::forEachContext([&](const Context& context) {
      const Guarded<uint8_t> target(to.capacity * size);
      StridedCopy(shape, context.isa).run(context, &source[from.origin * size], target.data());
      REQUIRE(std::memcmp(target.data(), expected.data(), expected.size()) == 0);
    });
  }
}

TEST_CASE("an empty copy writes nothing") {
  const Guarded<float> target(std::vector{1.0F});
  StridedCopy({2, {3, 0}, {1, 3}, {0, 1}, 4}, bestIsa()).run({}, nullptr, target.data());
  CHECK(target[0] == 1.0F);
}

}  // namespace
}  // namespace rlx::cpu
