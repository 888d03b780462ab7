#include "kernels/cpu/algebra/rows.h"

#include "kernels/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/algebra/rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/algebra/pieces-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
T dot(const T* x, const T* y, int64_t length) {
  const hn::ScalableTag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  auto even = hn::Zero(tag);
  auto odd = hn::Zero(tag);
  int64_t at = 0;
  for (; at + 2 * lanes <= length; at += 2 * lanes) {
    even = hn::MulAdd(hn::LoadU(tag, x + at), hn::LoadU(tag, y + at), even);
    odd = hn::MulAdd(hn::LoadU(tag, x + at + lanes), hn::LoadU(tag, y + at + lanes), odd);
  }
  T sum = hn::ReduceSum(tag, hn::Add(even, odd));
  forEachPiece<T>(at, length, [&](auto piece, int64_t from) HWY_ATTR {
    sum += hn::ReduceSum(piece, hn::Mul(hn::LoadU(piece, x + from), hn::LoadU(piece, y + from)));
  });
  return sum;
}

/// Keeps kVectors of y in registers while all the rows go by.
template <int kVectors, typename Tag, typename T>
HWY_INLINE void subtractAt(Tag tag, T* y, int64_t at, const Combination<T>& combination) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  std::array<hn::Vec<Tag>, kVectors> sums;
  HWY_UNROLL(4)
  for (int part = 0; part < kVectors; ++part) sums[part] = hn::LoadU(tag, y + at + part * lanes);
  for (int64_t index = 0; index < combination.count; ++index) {
    const auto weight = hn::Set(tag, combination.weights[index * combination.weightStride]);
    const T* row = combination.rows + index * combination.rowStride + at;
    HWY_UNROLL(4)
    for (int part = 0; part < kVectors; ++part) {
      sums[part] = hn::NegMulAdd(weight, hn::LoadU(tag, row + part * lanes), sums[part]);
    }
  }
  HWY_UNROLL(4)
  for (int part = 0; part < kVectors; ++part) hn::StoreU(sums[part], tag, y + at + part * lanes);
}

template <typename T>
void subtract(T* y, int64_t length, const Combination<T>& given) {
  const Combination<T> combination = given;  // So that stores to y don't force it to be read again.
  const hn::ScalableTag<T> tag;
  const auto block = static_cast<int64_t>(4 * hn::Lanes(tag));
  int64_t at = 0;
  for (; at + block <= length; at += block) subtractAt<4>(tag, y, at, combination);
  forEachPiece<T>(at, length, [&](auto piece, int64_t from) HWY_ATTR {
    subtractAt<1>(piece, y, from, combination);
  });
}

template <typename T>
void divide(T* y, int64_t length, T divisor) {
  forEachPiece<T>(0, length, [&](auto tag, int64_t at) HWY_ATTR {
    hn::StoreU(hn::Div(hn::LoadU(tag, y + at), hn::Set(tag, divisor)), tag, y + at);
  });
}

template <typename T>
void rotate(T* x, T* y, int64_t length, Rotation<T> rotation) {
  forEachPiece<T>(0, length, [&](auto tag, int64_t at) HWY_ATTR {
    const auto cosine = hn::Set(tag, rotation.cosine);
    const auto sine = hn::Set(tag, rotation.sine);
    const auto first = hn::LoadU(tag, x + at);
    const auto second = hn::LoadU(tag, y + at);
    hn::StoreU(hn::MulAdd(cosine, first, hn::Mul(sine, second)), tag, x + at);
    hn::StoreU(hn::MulSub(cosine, second, hn::Mul(sine, first)), tag, y + at);
  });
}

template <typename T>
void swap(T* x, T* y, int64_t length) {
  forEachPiece<T>(0, length, [&](auto tag, int64_t at) HWY_ATTR {
    const auto first = hn::LoadU(tag, x + at);
    hn::StoreU(hn::LoadU(tag, y + at), tag, x + at);
    hn::StoreU(first, tag, y + at);
  });
}

/// Two rows at a time, which is as many as leave their factors in 16 registers.
template <typename T>
void sweep(const Sweep<T>& given) {
  const Sweep<T> pass = given;  // So that stores don't force it to be read again.
  const hn::ScalableTag<T> tag;
  using Vector = hn::Vec<decltype(tag)>;
  struct Row {
    T* entries;
    Vector v, w, x, sum;
  };
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto rowAt = [&](int64_t index) HWY_ATTR {
    return Row{pass.a.at(index), hn::Set(tag, pass.v[index]), hn::Set(tag, pass.w[index]),
               hn::Set(tag, pass.factor * pass.x[index]), hn::Zero(tag)};
  };
  for (int64_t index = pass.first & -2; index < pass.a.rows; index += 2) {
    Row upper = rowAt(index);
    Row lower = rowAt(index + 1);
    // Gives what the two rows, seen as columns, add to y.
    const auto update = [&](int64_t at, Vector y) HWY_ATTR {
      const Vector v = hn::Load(tag, pass.v + at);
      const Vector w = hn::Load(tag, pass.w + at);
      const Vector x = hn::Load(tag, pass.x + at);
      const auto updateRow = [&](Row& row) HWY_ATTR {
        const Vector old = hn::Load(tag, row.entries + at);
        const Vector entry = hn::NegMulAdd(row.v, w, hn::NegMulAdd(row.w, v, old));
        hn::Store(entry, tag, row.entries + at);
        row.sum = hn::MulAdd(entry, x, row.sum);
        y = hn::MulAdd(entry, row.x, y);
      };
      updateRow(upper);
      updateRow(lower);
      return y;
    };
    int64_t at = index & -lanes;
    update(at, hn::Zero(tag));
    for (at += lanes; at < pass.a.columns; at += lanes) {
      hn::Store(update(at, hn::Load(tag, pass.y + at)), tag, pass.y + at);
    }
    pass.y[index] += pass.factor * hn::ReduceSum(tag, upper.sum);
    pass.y[index + 1] += pass.factor * hn::ReduceSum(tag, lower.sum);
  }
}

template <typename T>
constexpr RowKernels<T> kRowKernels = {dot<T>,    subtract<T>, divide<T>,
                                       rotate<T>, swap<T>,     sweep<T>};

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

template <typename T>
const RowKernels<T>& rowKernels(Isa isa) {
  return *RLX_FOR_ISA(isa, kRowKernels<T>);
}

template const RowKernels<float>& rowKernels(Isa isa);
template const RowKernels<double>& rowKernels(Isa isa);

}  // namespace rlx::cpu
#endif
