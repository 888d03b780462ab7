#include "kernels/cpu/elementwise/linear_recurrence.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/linear_recurrence.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

/// Runs the lanes from `lane` on, as many as fit in vectors of kWidth, then the rest in narrower.
template <size_t kWidth>
HWY_INLINE void runLanes(const LinearRecurrence& part, int64_t lane) {
  const hn::FixedTag<float, kWidth> d;
  for (; lane + static_cast<int64_t>(kWidth) <= part.lanes; lane += kWidth) {
    auto carry = hn::LoadU(d, part.carry + lane);
    for (int64_t trip = 0; trip < part.trips; ++trip) {
      const auto factor = hn::LoadU(d, part.factors + trip * part.factorStride + lane);
      const auto term = hn::LoadU(d, part.terms + trip * part.termStride + lane);
      carry = hn::Add(hn::Mul(factor, carry), term);
      hn::StoreU(carry, d, part.stacked + trip * part.stackedStride + lane);
    }
    hn::StoreU(carry, d, part.carry + lane);
  }
  if constexpr (kWidth > 1) runLanes<kWidth / 2>(part, lane);
}

void runLinear(const LinearRecurrence& whole) {
  // So few trips at a time that the CPU overlaps the chains of neighbouring vectors.
  constexpr int64_t kTrips = 8;
  LinearRecurrence part = whole;
  for (int64_t first = 0; first < whole.trips; first += kTrips) {
    part.trips = std::min(kTrips, whole.trips - first);
    part.factors = whole.factors + first * part.factorStride;
    part.terms = whole.terms + first * part.termStride;
    part.stacked = whole.stacked + first * part.stackedStride;
    runLanes<HWY_MAX_BYTES / sizeof(float)>(part, 0);
  }
}

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

std::optional<LinearInputs> matchLinearRecurrence(const Program& program, int carries) {
  if (carries != 1 || program.instructions.size() != 2 || program.outputs.size() > 2) return {};
  const Instruction& product = program.instructions[0];
  const Instruction& sum = program.instructions[1];
  const int inputs = static_cast<int>(program.inputs.size());
  if (product.function != Function::Multiply || sum.function != Function::Add ||
      sum.type != ElementType::Float32 || program.outputs.front() != inputs + 1 ||
      program.outputs.back() != inputs + 1) {
    return {};
  }
  const auto [carry, factor] = std::minmax(product.operands[0], product.operands[1]);
  const auto [term, scaled] = std::minmax(sum.operands[0], sum.operands[1]);
  if (carry != 0 || factor == 0 || scaled != inputs || term == 0 || term == inputs) return {};
  return LinearInputs{factor, term};
}

void runLinearRecurrence(Isa isa, const LinearRecurrence& recurrence) {
  RLX_FOR_ISA(isa, runLinear)(recurrence);
}

}  // namespace rlx::cpu
#endif
