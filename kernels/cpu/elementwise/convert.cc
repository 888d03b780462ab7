// Every pair of types without a vector loop passes through float64, int64 or uint64.
#include "kernels/cpu/elementwise/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels/cpu/elementwise/conversion.h"
#include "kernels/cpu/elementwise/small_float.h"

namespace rlx::cpu {
namespace {

template <typename Integer>
Integer truncateAndSaturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return std::isnan(value) ? 0 : static_cast<Integer>(value);
}

/// A float64 that rounds to any narrower type as `value` does: the bits that don't fit are folded
/// into the last one that does.
template <typename Wide>
double withStickyBit(Wide value) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return value;
  } else {
    constexpr Wide kLowBits = 0x7FF;
    const auto rounded = static_cast<double>(value);
    if (std::fabs(rounded) < 0x1p53 || (value & kLowBits) == 0) return rounded;
    return static_cast<double>((value & ~kLowBits) | (kLowBits + 1));
  }
}

// A codec gives a type's storage, its exact wide value, and the way back from any wide type.

template <typename T, typename WideType>
struct NativeCodec {
  using Stored = T;
  using Wide = WideType;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
  static Wide widen(T value) { return value; }
  template <typename From>
  static T narrow(From value) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<T>) {
      return truncateAndSaturate<T>(value);
    } else {
      return static_cast<T>(value);
    }
  }
};

struct BoolCodec {
  using Stored = uint8_t;
  using Wide = int64_t;
  static Wide widen(Stored value) { return value != 0 ? 1 : 0; }
  template <typename From>
  static Stored narrow(From value) {
    return value != 0 ? 1 : 0;
  }
};

template <ElementType kType>
struct SmallIntegerCodec {
  using Stored = uint8_t;
  using Wide = int64_t;
  static constexpr int kMask = (1 << traitsOf(kType).bits) - 1;
  static constexpr int kSign = isSignedInteger(kType) ? (kMask + 1) / 2 : 0;
  static Wide widen(Stored value) { return ((value & kMask) ^ kSign) - kSign; }
  template <typename From>
  static Stored narrow(From value) {
    return static_cast<Stored>(NativeCodec<int64_t, int64_t>::narrow(value) & kMask);
  }
};

template <ElementType kType, Overflow kOverflow = Overflow::NonFinite>
struct SmallFloatCodec {
  using Stored = std::conditional_t<elementSize(kType) == 1, uint8_t, uint16_t>;
  using Wide = double;
  static Wide widen(Stored value) { return decodeSmallFloat(kType, value); }
  template <typename From>
  static Stored narrow(From value) {
    return static_cast<Stored>(encodeSmallFloat(kType, withStickyBit(value), kOverflow));
  }
};

/// Elements move as bytes, because source and target may be one array.
template <typename From, typename To, To (*kConvert)(From)>
void convertEach(const void* source, void* target, int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    From value;
    std::memcpy(&value, static_cast<const From*>(source) + index, sizeof(From));
    const To result = kConvert(value);
    std::memcpy(static_cast<To*>(target) + index, &result, sizeof(To));
  }
}

struct ScalarConverters {
  Converter widen;
  Converter fromFloat64;
  Converter fromInt64;
  Converter fromUint64;
};

template <typename Codec, typename Stored = typename Codec::Stored>
constexpr ScalarConverters kConverters = {
    convertEach<Stored, typename Codec::Wide, Codec::widen>,
    convertEach<double, Stored, Codec::template narrow<double>>,
    convertEach<int64_t, Stored, Codec::template narrow<int64_t>>,
    convertEach<uint64_t, Stored, Codec::template narrow<uint64_t>>,
};

template <ElementType kType>
const ScalarConverters& float8Converters(Overflow overflow) {
  return overflow == Overflow::Saturate ? kConverters<SmallFloatCodec<kType, Overflow::Saturate>>
                                        : kConverters<SmallFloatCodec<kType>>;
}

const ScalarConverters& convertersOf(ElementType type, Overflow overflow) {
  using enum ElementType;
  switch (type) {
    case Float32: return kConverters<NativeCodec<float, double>>;
    case Float64: return kConverters<NativeCodec<double, double>>;
    case Int8: return kConverters<NativeCodec<int8_t, int64_t>>;
    case Int16: return kConverters<NativeCodec<int16_t, int64_t>>;
    case Int32: return kConverters<NativeCodec<int32_t, int64_t>>;
    case Int64: return kConverters<NativeCodec<int64_t, int64_t>>;
    case Uint8: return kConverters<NativeCodec<uint8_t, int64_t>>;
    case Uint16: return kConverters<NativeCodec<uint16_t, int64_t>>;
    case Uint32: return kConverters<NativeCodec<uint32_t, int64_t>>;
    case Uint64: return kConverters<NativeCodec<uint64_t, uint64_t>>;
    case Int4: return kConverters<SmallIntegerCodec<Int4>>;
    case Uint4: return kConverters<SmallIntegerCodec<Uint4>>;
    case Int2: return kConverters<SmallIntegerCodec<Int2>>;
    case Uint2: return kConverters<SmallIntegerCodec<Uint2>>;
    case Float16: return kConverters<SmallFloatCodec<Float16>>;
    case Bfloat16: return kConverters<SmallFloatCodec<Bfloat16>>;
    case Float4E2m1: return kConverters<SmallFloatCodec<Float4E2m1>>;
    case Float8E4m3fn: return float8Converters<Float8E4m3fn>(overflow);
    case Float8E4m3fnuz: return float8Converters<Float8E4m3fnuz>(overflow);
    case Float8E5m2: return float8Converters<Float8E5m2>(overflow);
    case Float8E5m2fnuz: return float8Converters<Float8E5m2fnuz>(overflow);
    case Float8E8m0: return float8Converters<Float8E8m0>(overflow);
    default: break;
  }
  return kConverters<BoolCodec>;
}

}  // namespace

Conversion chooseConversion(Isa isa, ElementType from, ElementType to, Overflow overflow) {
  using enum ElementType;
  if (const Converter direct = findVectorConverter(isa, from, to)) return {direct};
  if (from == Float16 || from == Bfloat16) {
    if (const Converter second = findVectorConverter(isa, Float32, to)) {
      return {findVectorConverter(isa, from, Float32), second, Float32};
    }
  }
  const ElementType middle = isFloat(from) ? Float64 : computeTypeOf(from);
  const Converter widen = convertersOf(from, overflow).widen;
  if (to == middle) return {widen};
  const ScalarConverters& target = convertersOf(to, overflow);
  Converter narrow = target.fromFloat64;
  if (middle != Float64) narrow = middle == Int64 ? target.fromInt64 : target.fromUint64;
  if (from == middle) return {narrow};
  return {widen, narrow, middle};
}

void convert(Isa isa, ElementType from, const void* source, ElementType to, void* target,
             int64_t count, Overflow overflow) {
  if (count == 0) return;
  if (changesNothing(from, to, overflow)) {
    std::memmove(target, source, count * elementSize(to));
    return;
  }
  const Conversion conversion = chooseConversion(isa, from, to, overflow);
  if (conversion.second == nullptr) {
    conversion.first(source, target, count);
    return;
  }
  constexpr int64_t kBlock = 256;
  alignas(kScratchAlignment) std::array<std::byte, kBlock * sizeof(double)> middle;
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t length = std::min(kBlock, count - start);
    conversion.first(static_cast<const std::byte*>(source) + start * elementSize(from),
                     middle.data(), length);
    conversion.second(middle.data(), static_cast<std::byte*>(target) + start * elementSize(to),
                      length);
  }
}

}  // namespace rlx::cpu
