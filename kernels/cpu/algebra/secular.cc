#include "kernels/cpu/algebra/secular.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/dispatch.h"

#ifndef RLX_SECULAR_KERNELS_
#define RLX_SECULAR_KERNELS_
namespace rlx::cpu {

/// Each takes the poles from `begin` up to `end`, and the point origin + offset.
struct SecularEquation::Kernels {
  struct Terms {
    const double* poles;
    const double* z;
    double origin;
    double offset;
  };
  struct Sum {
    double value;
    double slope;
  };

  /// Of z^2 / (pole - point).
  Sum (*sum)(const Terms& terms, int64_t begin, int64_t end);
  /// Multiplies `products` by (pole - point) / (pole - own).
  void (*multiply)(const Terms& terms, int64_t begin, int64_t end, double own, double* products);
  /// z / (pole - point), normalized.
  void (*vector)(const Terms& terms, int64_t end, double* vector);
};

}  // namespace rlx::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/algebra/secular.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/algebra/pieces-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

using Kernels = SecularEquation::Kernels;

template <typename Tag>
HWY_INLINE auto distancesAt(Tag tag, const Kernels::Terms& terms, int64_t at) {
  const auto fromOrigin = hn::Sub(hn::LoadU(tag, terms.poles + at), hn::Set(tag, terms.origin));
  return hn::Sub(fromOrigin, hn::Set(tag, terms.offset));
}

template <typename Tag>
HWY_INLINE Kernels::Sum sumVectors(Tag tag, const Kernels::Terms& terms, int64_t& at, int64_t end) {
  auto value = hn::Zero(tag);
  auto slope = hn::Zero(tag);
  for (const auto lanes = static_cast<int64_t>(hn::Lanes(tag)); at + lanes <= end; at += lanes) {
    const auto z = hn::LoadU(tag, terms.z + at);
    const auto ratio = hn::Div(z, distancesAt(tag, terms, at));
    value = hn::MulAdd(z, ratio, value);
    slope = hn::MulAdd(ratio, ratio, slope);
  }
  return {hn::ReduceSum(tag, value), hn::ReduceSum(tag, slope)};
}

Kernels::Sum sumTerms(const Kernels::Terms& terms, int64_t begin, int64_t end) {
  const Kernels::Sum most = sumVectors(hn::ScalableTag<double>(), terms, begin, end);
  const Kernels::Sum rest = sumVectors(hn::CappedTag<double, 1>(), terms, begin, end);
  return {most.value + rest.value, most.slope + rest.slope};
}

void multiplyByRatios(const Kernels::Terms& given, int64_t begin, int64_t end, double own,
                      double* products) {
  const Kernels::Terms terms = given;  // So that stores don't force it to be read again.
  forEachPiece<double>(begin, end, [&](auto tag, int64_t at) HWY_ATTR {
    const auto gaps = hn::Sub(hn::LoadU(tag, terms.poles + at), hn::Set(tag, own));
    const auto ratios = hn::Div(distancesAt(tag, terms, at), gaps);
    hn::StoreU(hn::Mul(hn::LoadU(tag, products + at), ratios), tag, products + at);
  });
}

void formVector(const Kernels::Terms& given, int64_t end, double* vector) {
  const Kernels::Terms terms = given;
  const double scale = 1 / std::sqrt(sumTerms(terms, 0, end).slope);
  forEachPiece<double>(0, end, [&](auto tag, int64_t at) HWY_ATTR {
    const auto ratios = hn::Div(hn::LoadU(tag, terms.z + at), distancesAt(tag, terms, at));
    hn::StoreU(hn::Mul(ratios, hn::Set(tag, scale)), tag, vector + at);
  });
}

constexpr Kernels kSecularKernels = {sumTerms, multiplyByRatios, formVector};

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

SecularEquation::SecularEquation(Workspace& work, int64_t capacity)
    : poles_(work.take<double>(capacity)),
      z_(work.take<double>(capacity)),
      origins_(work.take<double>(capacity)),
      offsets_(work.take<double>(capacity)),
      buffer_(work.take<double>(capacity)) {}

void SecularEquation::solve(const Context& context, int64_t count, double rho) {
  kernels_ = RLX_FOR_ISA(context.isa, kSecularKernels);
  count_ = count;
  std::fill_n(buffer_, count, 1.0);
  StopPoll poll(context);
  for (int64_t index = 0; index < count && !poll.mustStopAfter(count); ++index) {
    findRoot(index, rho);
    const Kernels::Terms terms{poles_, z_, origins_[index], offsets_[index]};
    kernels_->multiply(terms, 0, index, poles_[index], buffer_);
    buffer_[index] *= (poles_[index] - terms.origin) - terms.offset;
    kernels_->multiply(terms, index + 1, count, poles_[index], buffer_);
  }
  // The factor rho is left in, since vectors are normalized.
  for (int64_t index = 0; index < count; ++index) {
    z_[index] = std::copysign(std::sqrt(std::fabs(buffer_[index])), z_[index]);
  }
}

const double* SecularEquation::vector(int64_t index) const {
  kernels_->vector({poles_, z_, origins_[index], offsets_[index]}, count_, buffer_);
  return buffer_;
}

/// Each step stands one term in for the poles on either side, with their value and slope, and
/// solves that quadratic equation. A step that would leave the bracket bisects it instead.
void SecularEquation::findRoot(int64_t index, double rho) {
  constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
  constexpr int kMaxSteps = 400;
  Kernels::Terms point{poles_, z_, poles_[index], rho * z_[index] * z_[index]};
  const bool isLast = index + 1 == count_;
  const int64_t split = isLast ? index : index + 1;
  double below = 0;
  double above = isLast ? 2 * rho : poles_[split] - poles_[index];
  if (count_ > 1) point.offset = above / 2;
  for (int step = 0; step < kMaxSteps && count_ > 1; ++step) {
    const Kernels::Sum left = kernels_->sum(point, 0, split);
    const Kernels::Sum right = kernels_->sum(point, split, count_);
    const double value = 1 / rho + left.value + right.value;
    if (step == 0 && !isLast && value < 0) {
      point.origin = poles_[split];
      point.offset = -point.offset;
      above = 0;
    }
    const double noise = 1 / rho + std::fabs(left.value) + std::fabs(right.value);
    if (!(std::fabs(value) > 2 * kEpsilon * noise)) break;
    (value < 0 ? below : above) = point.offset;

    // The model is constant + leftWeight / (leftPole - x) + rightWeight / (rightPole - x).
    const double leftPole = poles_[split - 1] - point.origin;
    const double rightPole = poles_[split] - point.origin;
    const double leftTerm = (leftPole - point.offset) * left.slope;
    const double rightTerm = (rightPole - point.offset) * right.slope;
    const double leftWeight = (leftPole - point.offset) * leftTerm;
    const double rightWeight = (rightPole - point.offset) * rightTerm;
    const double constant = 1 / rho + (left.value - leftTerm) + (right.value - rightTerm);
    const double linear = constant * (leftPole + rightPole) + leftWeight + rightWeight;
    const double absolute = leftWeight * rightPole + rightWeight * leftPole;
    const double size = std::sqrt(std::fabs(linear * linear - 4 * constant * absolute));
    const double root = isLast ? -size : size;
    const double next =
        linear * root > 0 ? 2 * absolute / (linear + root) : (linear - root) / (2 * constant);
    const double tolerance = 2 * kEpsilon * std::fabs(point.offset);
    if (std::fabs(next - point.offset) <= tolerance || above - below <= tolerance) break;
    point.offset = next > below && next < above ? next : (below + above) / 2;
  }
  origins_[index] = point.origin;
  offsets_[index] = point.offset;
}

}  // namespace rlx::cpu
#endif
