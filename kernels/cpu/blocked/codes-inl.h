// Reads the blocks of layout.h into vectors. Included once for each Highway target.
#if defined(RLX_BLOCKED_CODES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RLX_BLOCKED_CODES_INL_H_
#undef RLX_BLOCKED_CODES_INL_H_
#else
#define RLX_BLOCKED_CODES_INL_H_
#endif

#include <numeric>
#include <utility>

#include "kernels/cpu/blocked/layout.h"
#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::blocked {

namespace hn = hwy::HWY_NAMESPACE;
using dense::advance;
using dense::Floats;
using dense::kFloats;
using dense::kLanes;
using dense::Vector;

inline constexpr hn::RebindToSigned<Floats> kWords;
inline constexpr hn::Repartition<int16_t, Floats> kPairs;
using WordVector = hn::Vec<decltype(kWords)>;
using PairVector = hn::Vec<decltype(kPairs)>;
inline constexpr int kVectors = kPanelColumns / kLanes;

/// The fewest pairs of rows whose codes fill whole lines.
template <int kBits>
inline constexpr int kGroupPairs = kHalfWordBits / std::gcd(kBits, kHalfWordBits);

template <int kBits>
constexpr int64_t bytesOfPairs(int64_t pairs) {
  return pairs * kBits / kHalfWordBits * kCodeLineBytes;
}

template <typename Step, int... kIndices>
HWY_INLINE void callWithEach(const Step& step, std::integer_sequence<int, kIndices...> /*all*/) {
  (step(kIndices), ...);
}

/// Calls `step(index)` with no loop. GCC unrolls nested loops too late to keep the arrays that they
/// index in registers; for the same reason, a function that uses this must be HWY_FLATTEN.
template <int kCount, typename Step>
HWY_INLINE void repeat(const Step& step) {
  callWithEach(step, std::make_integer_sequence<int, kCount>());
}

HWY_INLINE WordVector loadWords(const std::byte* line, int64_t vector) {
  return hn::LoadU(kWords, reinterpret_cast<const int32_t*>(line) + vector * kLanes);
}

/// The codes of rows 2 * pair and 2 * pair + 1, counted from a line where a code starts.
template <int kBits>
HWY_INLINE PairVector codesOfPair(const std::byte* lines, int pair, int64_t vector) {
  const hn::RebindToUnsigned<decltype(kPairs)> halves;
  const std::byte* line = lines + bytesOfPairs<kBits>(pair);
  const int shift = pair * kBits % kHalfWordBits;
  auto codes = hn::BitCast(halves, loadWords(line, vector));
  if (shift != 0) codes = hn::ShiftRightSame(codes, shift);
  if (shift + kBits > kHalfWordBits) {
    const auto rest = hn::BitCast(halves, loadWords(line + kCodeLineBytes, vector));
    codes = hn::Or(codes, hn::ShiftLeftSame(rest, kHalfWordBits - shift));
  }
  if (shift + kBits != kHalfWordBits) codes = hn::And(codes, hn::Set(halves, (1 << kBits) - 1));
  return hn::BitCast(kPairs, codes);
}

/// Reads the scales and zeros at the start of each block.
class Headers {
 public:
  HWY_INLINE explicit Headers(const BlockedLayout& layout)
      : isWide_(layout.wideHeaders),
        zerosOffset_(layout.hasZeros ? layout.scalesBytes() : 0),
        bytes_(layout.headerBytes()),
        middle_(static_cast<float>(layout.middleCode())) {}

  int64_t bytes() const { return bytes_; }
  bool hasZeros() const { return zerosOffset_ != 0; }

  HWY_INLINE Vector scales(const std::byte* block, int64_t vector) const {
    if (isWide_) return hn::LoadU(kFloats, reinterpret_cast<const float*>(block) + vector * kLanes);
    const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
    const auto* first = reinterpret_cast<const hwy::bfloat16_t*>(block) + vector * kLanes;
    return hn::PromoteTo(kFloats, hn::LoadU(narrow, first));
  }

  HWY_INLINE Vector zeros(const std::byte* block, int64_t vector) const {
    return hasZeros() ? scales(block + zerosOffset_, vector) : hn::Set(kFloats, middle_);
  }

 private:
  bool isWide_;
  int64_t zerosOffset_;
  int64_t bytes_;
  float middle_;
};

HWY_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

}  // namespace rlx::cpu::HWY_NAMESPACE::blocked
HWY_AFTER_NAMESPACE();

#endif
