// Part of every program of kernel tests, so that its report says which code went untested.
#include "tests/support/kernel_harness.h"

namespace rlx::testing {
namespace {

void requireTested(cpu::Isa isa) {
  if (cpu::bestIsa() < isa) SKIP("no kernel was tested on " << cpu::nameOf(isa) << " here");
  int runs = 0;
  forEachContext([&](const cpu::Context& context) { runs += context.isa == isa ? 1 : 0; });
  CHECK(runs == 2);
}

TEST_CASE("The kernels are tested on AVX2", "[avx2]") {
  requireTested(cpu::Isa::Avx2);
}

TEST_CASE("The kernels are tested on AVX-512", "[avx512]") {
  requireTested(cpu::Isa::Avx512);
}

}  // namespace
}  // namespace rlx::testing
