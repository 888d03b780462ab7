// Vector building blocks of the kernels that work along an axis. Included once for each target.
#if defined(RLX_REDUCTION_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RLX_REDUCTION_FOLD_INL_H
#undef RLX_REDUCTION_FOLD_INL_H
#else
#define RLX_REDUCTION_FOLD_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/cpu/dispatch.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using TagOf = hn::CappedTag<T, 64 / sizeof(T)>;
template <typename T>
using VectorOf = hn::Vec<TagOf<T>>;
template <typename T>
inline constexpr int64_t kLanesOf = hn::MaxLanes(TagOf<T>());

template <typename T>
inline constexpr int64_t kCacheLineOf = 64 / sizeof(T);

/// Stands for a count of lanes where a loop body is given a whole vector.
struct AllLanes {};

template <typename T>
HWY_INLINE VectorOf<T> splat(T value) {
  return hn::Set(TagOf<T>(), value);
}

template <typename T>
HWY_INLINE VectorOf<T> loadLanes(const T* source, AllLanes /*count*/ = {}) {
  return hn::LoadU(TagOf<T>(), source);
}

/// Reads `count` elements, at most a vector's, and makes the other lanes zero.
template <typename T>
HWY_INLINE VectorOf<T> loadLanes(const T* source, int64_t count) {
  const TagOf<T> d;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(d, count), d, source);
#else
  return hn::LoadN(d, source, count);
#endif
}

template <typename T>
HWY_INLINE void storeLanes(VectorOf<T> value, T* target, AllLanes /*count*/ = {}) {
  hn::StoreU(value, TagOf<T>(), target);
}

/// Stores fewer lanes than `value` has, by halves.
template <typename V, typename T>
HWY_INLINE void storeInPieces(V value, T* target, int64_t count) {
  if constexpr (hn::MaxLanes(hn::DFromV<V>()) > 1) {
    const hn::Half<hn::DFromV<V>> half;
    constexpr int64_t kHalf = hn::MaxLanes(half);
    auto rest = hn::LowerHalf(half, value);
    if ((count & kHalf) != 0) {
      hn::StoreU(rest, half, target);
      rest = hn::UpperHalf(half, value);
      target += kHalf;
    }
    storeInPieces(rest, target, count);
  }
}

template <typename T>
HWY_INLINE void storeLanes(VectorOf<T> value, T* target, int64_t count) {
#if HWY_TARGET == HWY_AVX2
  // A masked store takes AMD's CPUs some twenty cycles.
  count == kLanesOf<T> ? storeLanes(value, target) : storeInPieces(value, target, count);
#else
  hn::StoreN(value, TagOf<T>(), target, count);
#endif
}

/// Replaces the lanes from `count` on.
template <typename V, typename Count>
HWY_INLINE V fillAfter(V value, [[maybe_unused]] Count count, [[maybe_unused]] V fill) {
  if constexpr (std::is_same_v<Count, AllLanes>) {
    return value;
  } else {
    return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), count), value, fill);
  }
}

template <typename V, typename Count>
HWY_INLINE V zeroAfter(V value, Count count) {
  return fillAfter(value, count, hn::Zero(hn::DFromV<V>()));
}

/// Calls `body(index, count)` for each vector of `length` elements. `count` is AllLanes, or a
/// number for a last vector that is not full.
template <typename T, typename Body>
HWY_INLINE void forEachVector(int64_t length, const Body& body) {
  int64_t index = 0;
  for (; index + kLanesOf<T> <= length; index += kLanesOf<T>) body(index, AllLanes{});
  if (index < length) body(index, length - index);
}

// An operation combines two vectors, and has an identity.

struct AddOperation {
  template <typename T>
  static constexpr T kIdentity = 0;
  template <typename V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Add(a, b);
  }
};

struct MultiplyOperation {
  template <typename T>
  static constexpr T kIdentity = 1;
  template <typename V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Mul(a, b);
  }
};

/// Without `kKeepsNan`, a NaN may or may not displace any other value.
template <bool kGreatest, bool kKeepsNan = true>
struct ExtremeOperation {
  template <typename T, typename Limits = std::numeric_limits<T>>
  static constexpr T kIdentity =
      Limits::has_infinity ? (kGreatest ? -Limits::infinity() : Limits::infinity())
                           : (kGreatest ? Limits::min() : Limits::max());
  template <typename V>
  static HWY_INLINE V combine(V a, V b) {
    const V extreme = kGreatest ? hn::Max(a, b) : hn::Min(a, b);
    if constexpr (kKeepsNan && hwy::IsFloat<hn::TFromV<V>>()) {
      // A true mask has every bit set, which is a NaN.
      return hn::Or(extreme, hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b)));
    } else {
      return extreme;
    }
  }
};
using MaxOperation = ExtremeOperation<true>;
using MinOperation = ExtremeOperation<false>;
using QuickMaxOperation = ExtremeOperation<true, false>;

/// `greatest` holds no NaN, and neither does the result.
template <typename V>
HWY_INLINE V maxOfNumbers(V value, V greatest) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Max(value, greatest);
#else
  return hn::IfThenElse(hn::Gt(value, greatest), value, greatest);
#endif
}

template <typename Operation, typename T>
HWY_INLINE VectorOf<T> identityOf() {
  return splat(Operation::template kIdentity<T>);
}

template <typename Operation, typename T>
HWY_INLINE T combineScalars(T a, T b) {
  const hn::CappedTag<T, 1> d;
  return hn::GetLane(Operation::combine(hn::Set(d, a), hn::Set(d, b)));
}

/// Combines the lanes of one vector.
template <typename Operation, typename V>
HWY_INLINE hn::TFromV<V> foldLanes(V value) {
  using D = hn::DFromV<V>;
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(value);
  } else {
    const hn::Half<D> half;
    return foldLanes<Operation>(
        Operation::combine(hn::LowerHalf(half, value), hn::UpperHalf(half, value)));
  }
}

/// Each of the four accumulators of `foldSpan` takes at most this many terms in a row, which bounds
/// the rounding error of a float32 sum near 3e-7.
inline constexpr int64_t kSerialTerms = 32;
template <typename T>
inline constexpr int64_t kSpanOf = 4 * kSerialTerms * kLanesOf<T>;

/// Combines the vectors `term(index, count)` that cover [begin, end); see forEachVector.
template <typename Operation, typename T, typename Term>
HWY_INLINE T foldSpan(int64_t begin, int64_t end, const Term& term) {
  constexpr int64_t kLanes = kLanesOf<T>;
  const auto identity = identityOf<Operation, T>();
  auto first = identity;
  int64_t index = begin;
  if (index + 4 * kLanes <= end) {
    auto second = identity;
    auto third = identity;
    auto fourth = identity;
    for (; index + 4 * kLanes <= end; index += 4 * kLanes) {
      first = Operation::combine(first, term(index, AllLanes{}));
      second = Operation::combine(second, term(index + kLanes, AllLanes{}));
      third = Operation::combine(third, term(index + 2 * kLanes, AllLanes{}));
      fourth = Operation::combine(fourth, term(index + 3 * kLanes, AllLanes{}));
    }
    first =
        Operation::combine(Operation::combine(first, second), Operation::combine(third, fourth));
  }
  for (; index + kLanes <= end; index += kLanes) {
    first = Operation::combine(first, term(index, AllLanes{}));
  }
  if (index < end) {
    first = Operation::combine(first, fillAfter(term(index, end - index), end - index, identity));
  }
  return foldLanes<Operation>(first);
}

/// The sum of the terms of a row of any length: spans in T, and their sums in double.
template <typename T, typename Term>
HWY_INLINE double sumRow(int64_t length, const Term& term) {
  double total = 0;
  for (int64_t begin = 0; begin < length; begin += kSpanOf<T>) {
    total += foldSpan<AddOperation, T>(begin, std::min(length, begin + kSpanOf<T>), term);
  }
  return total;
}

template <typename Operation, typename T>
HWY_INLINE T foldElements(const T* x, int64_t length) {
  return foldSpan<Operation, T>(
      0, length, [&](int64_t index, auto count) HWY_ATTR { return loadLanes(x + index, count); });
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
