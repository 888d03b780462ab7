#include "kernels/cpu/algebra/fourier_pass.h"

#include "kernels/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/algebra/fourier_pass.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/algebra/pieces-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

/// The small transform of one group, on one vector of the last axis.
template <typename Tag>
class Butterfly {
 public:
  using T = hn::TFromD<Tag>;

  HWY_INLINE Butterfly(const FourierPass<T>& pass, int64_t group, int64_t at)
      : pass_(pass),
        group_(group),
        source_(group * pass.width + at),
        target_(group * pass.radix * pass.width + at) {}

  HWY_INLINE void ofTwo() const {
    const Pair pair = sumAndDifference(load(0), load(1));
    store(0, pair.sum);
    storeTurned(1, pair.difference);
  }

  HWY_INLINE void ofFour() const {
    const Pair even = sumAndDifference(load(0), load(2));
    const Pair odd = sumAndDifference(load(1), load(3));
    const Pair halves = sumAndDifference(even.sum, odd.sum);
    store(0, halves.sum);
    storeTurned(2, halves.difference);
    storeMirrored(1, even.difference, odd.difference);
  }

  /// Inputs k and radix - k meet conjugate roots, and so do the outputs: a quarter of the products.
  HWY_INLINE void ofOdd() const {
    const int64_t half = pass_.radix / 2;
    const Complex first = load(0);
    std::array<Pair, kMaxRadix / 2> pairs;
    Complex total = first;
    for (int64_t index = 0; index < half; ++index) {
      pairs[index] = sumAndDifference(load(index + 1), load(pass_.radix - 1 - index));
      total = sumAndDifference(total, pairs[index].sum).sum;
    }
    store(0, total);
    for (int64_t output = 1; output <= half; ++output) {
      Complex cosines = first;
      Complex sines = {hn::Zero(Tag()), hn::Zero(Tag())};
      int64_t turn = 0;
      for (int64_t index = 0; index < half; ++index) {
        turn += turn + output < pass_.radix ? output : output - pass_.radix;
        const Complex w = root(turn * pass_.groups);
        const auto& [sum, difference] = pairs[index];
        cosines = {hn::MulAdd(w.real, sum.real, cosines.real),
                   hn::MulAdd(w.real, sum.imaginary, cosines.imaginary)};
        sines = {hn::NegMulAdd(w.imaginary, difference.real, sines.real),
                 hn::NegMulAdd(w.imaginary, difference.imaginary, sines.imaginary)};
      }
      storeMirrored(output, cosines, sines);
    }
  }

 private:
  struct Complex {
    hn::Vec<Tag> real;
    hn::Vec<Tag> imaginary;
  };
  struct Pair {
    Complex sum;
    Complex difference;
  };

  static HWY_INLINE Pair sumAndDifference(Complex x, Complex y) {
    return {{hn::Add(x.real, y.real), hn::Add(x.imaginary, y.imaginary)},
            {hn::Sub(x.real, y.real), hn::Sub(x.imaginary, y.imaginary)}};
  }

  HWY_INLINE Complex root(int64_t power) const {
    const SplitComplex<T> at = pass_.roots + power * pass_.rootStride;
    return {hn::Set(Tag(), *at.real), hn::Set(Tag(), *at.imaginary)};
  }

  HWY_INLINE Complex load(int64_t input) const {
    const SplitComplex<T> at = pass_.source + (source_ + input * pass_.groups * pass_.width);
    return {hn::LoadU(Tag(), at.real), hn::LoadU(Tag(), at.imaginary)};
  }

  HWY_INLINE void store(int64_t output, Complex z) const {
    const SplitComplex<T> at = pass_.target + (target_ + output * pass_.width);
    hn::StoreU(z.real, Tag(), at.real);
    hn::StoreU(z.imaginary, Tag(), at.imaginary);
  }

  HWY_INLINE void storeTurned(int64_t output, Complex z) const {
    const Complex w = root(output * group_);
    store(output, {hn::MulSub(z.real, w.real, hn::Mul(z.imaginary, w.imaginary)),
                   hn::MulAdd(z.real, w.imaginary, hn::Mul(z.imaginary, w.real))});
  }

  /// x - i y to `output`, and x + i y to its mirror image.
  HWY_INLINE void storeMirrored(int64_t output, Complex x, Complex y) const {
    storeTurned(output, {hn::Add(x.real, y.imaginary), hn::Sub(x.imaginary, y.real)});
    storeTurned(pass_.radix - output, {hn::Sub(x.real, y.imaginary), hn::Add(x.imaginary, y.real)});
  }

  const FourierPass<T>& pass_;
  int64_t group_;
  int64_t source_;
  int64_t target_;
};

/// `pass` is a copy, so that the stores don't force it to be read again.
template <typename T, typename Body>
HWY_NOINLINE HWY_FLATTEN void forEachButterfly(FourierPass<T> pass, const Body& body) {
  for (int64_t group = 0; group < pass.groups; ++group) {
    forEachPiece<T>(0, pass.width, [&](auto tag, int64_t at) HWY_ATTR {
      body(Butterfly<decltype(tag)>(pass, group, at));
    });
  }
}

template <typename T>
void runPass(const FourierPass<T>& pass) {
  if (pass.radix == 4) {
    forEachButterfly(pass, [](const auto& butterfly) HWY_ATTR { butterfly.ofFour(); });
  } else if (pass.radix == 2) {
    forEachButterfly(pass, [](const auto& butterfly) HWY_ATTR { butterfly.ofTwo(); });
  } else {
    forEachButterfly(pass, [](const auto& butterfly) HWY_ATTR { butterfly.ofOdd(); });
  }
}

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

template <typename T>
void runPass(Isa isa, const FourierPass<T>& pass) {
  RLX_FOR_ISA(isa, runPass<T>)(pass);
}

template void runPass(Isa isa, const FourierPass<float>& pass);
template void runPass(Isa isa, const FourierPass<double>& pass);

}  // namespace rlx::cpu
#endif
