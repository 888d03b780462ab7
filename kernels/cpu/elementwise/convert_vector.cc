// The conversions to and from float32 that models spend time in.
#include <type_traits>

#include "kernels/cpu/elementwise/conversion.h"

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/convert_vector.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

/// Stands for bool among lane types.
struct Truth {};

template <typename T>
using LaneOf = std::conditional_t<std::is_same_v<T, Truth>, uint8_t, T>;

// Highway's emulation of float16 knows no infinity or NaN, so targets without F16C use ours.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
constexpr bool kEmulatesHalf = false;
#else
constexpr bool kEmulatesHalf = true;
#endif

/// Here and in `narrowToHalf`, a float16's code is sign-extended to a 32-bit lane.
template <class D, class Codes>
HWY_INLINE hn::Vec<D> widenHalf(D d, Codes codes) {
  const hn::RebindToSigned<D> integers;
  const auto size = hn::And(codes, hn::Set(integers, 0x7FFF));
  const auto scaled = hn::Mul(hn::BitCast(d, hn::ShiftLeft<13>(size)), hn::Set(d, 0x1p112F));
  const auto isSpecial = hn::RebindMask(d, hn::Gt(size, hn::Set(integers, 0x7BFF)));
  const auto magnitude = hn::Or(scaled, hn::IfThenElseZero(isSpecial, hn::Inf(d)));
  return hn::CopySignToAbs(magnitude, hn::BitCast(d, hn::ShiftLeft<16>(codes)));
}

template <class D>
HWY_INLINE auto narrowToHalf(D d, hn::Vec<D> value) {
  const hn::RebindToSigned<D> integers;
  const auto size = hn::Min(hn::Abs(value), hn::Set(d, 0x1p16F));
  // Adding 2^13 times the size's power of two rounds it to 11 bits, and leaves those at the end.
  const auto power = hn::And(hn::Max(size, hn::Set(d, 0x1p-14F)), hn::Inf(d));
  const auto rounder = hn::Mul(power, hn::Set(d, 0x1p13F));
  const auto units =
      hn::Sub(hn::BitCast(integers, hn::Add(size, rounder)), hn::BitCast(integers, rounder));
  const auto exponent =
      hn::Sub(hn::ShiftRight<13>(hn::BitCast(integers, power)), hn::Set(integers, 113 << 10));
  const auto code = hn::IfThenElse(hn::RebindMask(integers, hn::IsNaN(value)),
                                   hn::Set(integers, 0x7E00), hn::Add(exponent, units));
  const auto sign = hn::ShiftRight<16>(hn::BitCast(integers, hn::And(value, hn::SignBit(d))));
  return hn::Or(code, sign);
}

template <typename From, class D>
HWY_INLINE hn::Vec<D> loadAsFloat(D d, const LaneOf<From>* source) {
  const auto stored = hn::LoadU(hn::Rebind<LaneOf<From>, D>(), source);
  const hn::RebindToSigned<D> integers;
  if constexpr (std::is_same_v<From, float>) {
    return stored;
  } else if constexpr (std::is_same_v<From, double>) {
    return hn::DemoteTo(d, stored);
  } else if constexpr (std::is_same_v<From, int32_t>) {
    return hn::ConvertTo(d, stored);
  } else if constexpr (std::is_same_v<From, Truth>) {
    return hn::Min(hn::ConvertTo(d, hn::PromoteTo(integers, stored)), hn::Set(d, 1.0F));
  } else if constexpr (std::is_integral_v<From>) {
    return hn::ConvertTo(d, hn::PromoteTo(integers, stored));
  } else if constexpr (kEmulatesHalf && std::is_same_v<From, hwy::float16_t>) {
    return widenHalf(d, hn::PromoteTo(integers, hn::BitCast(hn::Rebind<int16_t, D>(), stored)));
  } else {
    return hn::PromoteTo(d, stored);
  }
}

template <typename To, class D>
HWY_INLINE void storeFromFloat(D, hn::Vec<D> value, LaneOf<To>* target) {
  const hn::Rebind<LaneOf<To>, D> stored;
  const hn::RebindToSigned<D> integers;
  if constexpr (std::is_same_v<To, float>) {
    hn::StoreU(value, stored, target);
  } else if constexpr (std::is_same_v<To, double>) {
    hn::StoreU(hn::PromoteTo(stored, value), stored, target);
  } else if constexpr (std::is_same_v<To, Truth>) {
    const auto isZero = hn::RebindMask(integers, hn::Eq(value, hn::Zero(D())));
    hn::StoreU(hn::DemoteTo(stored, hn::IfThenZeroElse(isZero, hn::Set(integers, 1))), stored,
               target);
  } else if constexpr (std::is_integral_v<To>) {
    const auto whole = hn::ConvertTo(integers, hn::IfThenZeroElse(hn::IsNaN(value), value));
    if constexpr (std::is_same_v<To, int32_t>) {
      hn::StoreU(whole, stored, target);
    } else {
      hn::StoreU(hn::DemoteTo(stored, whole), stored, target);
    }
  } else if constexpr (kEmulatesHalf && std::is_same_v<To, hwy::float16_t>) {
    const auto codes = hn::DemoteTo(hn::Rebind<int16_t, D>(), narrowToHalf(D(), value));
    hn::StoreU(hn::BitCast(stored, codes), stored, target);
  } else {
    hn::StoreU(hn::DemoteTo(stored, value), stored, target);
  }
}

template <typename From, typename To>
void convertVectors(const void* source, void* target, int64_t count) {
  constexpr bool kIsWide = sizeof(From) == 8 || sizeof(To) == 8;
  const hn::Rebind<float, hn::ScalableTag<std::conditional_t<kIsWide, double, float>>> d;
  const hn::CappedTag<float, 1> one;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* from = static_cast<const LaneOf<From>*>(source);
  auto* to = static_cast<LaneOf<To>*>(target);
  int64_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    storeFromFloat<To>(d, loadAsFloat<From>(d, from + at), to + at);
  }
  for (; at < count; ++at) storeFromFloat<To>(one, loadAsFloat<From>(one, from + at), to + at);
}

template <typename Other>
Converter chooseDirection(bool toFloat) {
  return toFloat ? convertVectors<Other, float> : convertVectors<float, Other>;
}

Converter findConverter(ElementType other, bool toFloat) {
  using enum ElementType;
  switch (other) {
    case Float16: return chooseDirection<hwy::float16_t>(toFloat);
    case Bfloat16: return chooseDirection<hwy::bfloat16_t>(toFloat);
#if HWY_HAVE_FLOAT64
    case Float64: return chooseDirection<double>(toFloat);
#endif
    case Bool: return chooseDirection<Truth>(toFloat);
    case Uint8: return chooseDirection<uint8_t>(toFloat);
    case Int8: return chooseDirection<int8_t>(toFloat);
    case Int16: return chooseDirection<int16_t>(toFloat);
    case Int32: return chooseDirection<int32_t>(toFloat);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

Converter findVectorConverter(Isa isa, ElementType from, ElementType to) {
  const bool toFloat = to == ElementType::Float32;
  if (!toFloat && from != ElementType::Float32) return nullptr;
  return RLX_FOR_ISA(isa, findConverter)(toFloat ? from : to, toFloat);
}

}  // namespace rlx::cpu
#endif
