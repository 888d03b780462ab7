// Rounding floats to stored 8-bit integers. Included once for each Highway target.
#if defined(RLX_INTEGER_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RLX_INTEGER_BYTES_INL_H_
#undef RLX_INTEGER_BYTES_INL_H_
#else
#define RLX_INTEGER_BYTES_INL_H_
#endif

#include "kernels/cpu/dense/vectors-inl.h"
#include "kernels/quantization.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_bytes {

namespace hn = hwy::HWY_NAMESPACE;
using dense::kFloats;
using dense::kLanes;
using dense::Vector;

inline constexpr hn::RebindToSigned<dense::Floats> kInts;
inline constexpr hn::Rebind<uint8_t, dense::Floats> kBytes;
using Ints = hn::Vec<decltype(kInts)>;
using Bytes = hn::Vec<decltype(kBytes)>;

/// This many vectors of floats make one of bytes.
inline constexpr int kPackedVectors = 4;

/// A quantization in vectors. Signed bytes are handled as unsigned ones with the top bit flipped.
struct Code {
  HWY_INLINE explicit Code(const Quantization& quantization)
      : flips(hn::Set(kInts, quantization.lowest() < 0 ? static_cast<int32_t>(0x80808080) : 0)),
        zero(hn::Set(kInts, quantization.zero - quantization.lowest())),
        lowest(hn::Set(kFloats, static_cast<float>(quantization.lowest() - quantization.zero))),
        highest(hn::Set(kFloats, static_cast<float>(quantization.highest() - quantization.zero))) {}

  HWY_INLINE Vector stepsOf(Bytes stored) const {
    const Bytes flipped = hn::Xor(stored, hn::ResizeBitCast(kBytes, flips));
    return hn::ConvertTo(kFloats, hn::Sub(hn::PromoteTo(kInts, flipped), zero));
  }

  /// Rounds and saturates steps that are within a million of zero.
  HWY_INLINE Bytes encode(Vector steps) const {
    return hn::Xor(hn::DemoteTo(kBytes, unsignedOf(steps)), hn::ResizeBitCast(kBytes, flips));
  }

  /// As `encode`, for kPackedVectors vectors.
  HWY_INLINE void storePacked(const Vector* steps, uint8_t* target) const {
#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2
    // Packing works within each half of a vector, so one permutation at the end restores the order.
    const __m256i first = _mm256_packs_epi32(unsignedOf(steps[0]).raw, unsignedOf(steps[1]).raw);
    const __m256i last = _mm256_packs_epi32(unsignedOf(steps[2]).raw, unsignedOf(steps[3]).raw);
    const Ints bytes{_mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, last),
                                                 _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), hn::Xor(bytes, flips).raw);
#else
    RLX_UNROLLED for (int64_t vector = 0; vector < kPackedVectors; ++vector) {
      hn::StoreU(encode(steps[vector]), kBytes, target + vector * kLanes);
    }
#endif
  }

  Ints flips;
  Ints zero;
  Vector lowest;  ///< These two count steps from zero.
  Vector highest;

 private:
  HWY_INLINE Ints unsignedOf(Vector steps) const {
    // Added to a small number, it leaves the nearest integer in the low bits of the sum.
    const Vector rounder = hn::Set(kFloats, 0x1.8p23F);
    const Ints shift = hn::Sub(zero, hn::BitCast(kInts, rounder));
    return hn::Add(hn::BitCast(kInts, hn::Add(steps, rounder)), shift);
  }
};

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_bytes
HWY_AFTER_NAMESPACE();

#endif
