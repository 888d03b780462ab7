#pragma once

#include <cstdint>
#include <string_view>

namespace rlx {

/// The most axes that a tensor may have, anywhere in the system.
inline constexpr int kMaxRank = 12;

/// Numbered as in ONNX's TensorProto, the plan and the C API. Types narrower than a byte take a
/// whole byte each, in its low bits with the rest zero, as `ml_dtypes` holds them.
enum class ElementType : uint8_t {
  Float32 = 1,
  Uint8 = 2,
  Int8 = 3,
  Uint16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  Uint32 = 12,
  Uint64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  Bfloat16 = 16,
  Float8E4m3fn = 17,
  Float8E4m3fnuz = 18,
  Float8E5m2 = 19,
  Float8E5m2fnuz = 20,
  Uint4 = 21,
  Int4 = 22,
  Float4E2m1 = 23,
  Float8E8m0 = 24,
  Uint2 = 25,
  Int2 = 26,
};

enum class NumberKind : uint8_t { None, Bool, Signed, Unsigned, Float, Complex, Text };

struct ElementTraits {
  std::string_view name;  ///< As NumPy and `ml_dtypes` spell it.
  NumberKind kind;
  int bits;
};

/// The kind is `None` for a number that names no element type.
constexpr ElementTraits traitsOf(ElementType type) {
  using enum ElementType;
  switch (type) {
    case Float32: return {"float32", NumberKind::Float, 32};
    case Uint8: return {"uint8", NumberKind::Unsigned, 8};
    case Int8: return {"int8", NumberKind::Signed, 8};
    case Uint16: return {"uint16", NumberKind::Unsigned, 16};
    case Int16: return {"int16", NumberKind::Signed, 16};
    case Int32: return {"int32", NumberKind::Signed, 32};
    case Int64: return {"int64", NumberKind::Signed, 64};
    case String: return {"string", NumberKind::Text, 64};
    case Bool: return {"bool", NumberKind::Bool, 8};
    case Float16: return {"float16", NumberKind::Float, 16};
    case Float64: return {"float64", NumberKind::Float, 64};
    case Uint32: return {"uint32", NumberKind::Unsigned, 32};
    case Uint64: return {"uint64", NumberKind::Unsigned, 64};
    case Complex64: return {"complex64", NumberKind::Complex, 64};
    case Complex128: return {"complex128", NumberKind::Complex, 128};
    case Bfloat16: return {"bfloat16", NumberKind::Float, 16};
    case Float8E4m3fn: return {"float8_e4m3fn", NumberKind::Float, 8};
    case Float8E4m3fnuz: return {"float8_e4m3fnuz", NumberKind::Float, 8};
    case Float8E5m2: return {"float8_e5m2", NumberKind::Float, 8};
    case Float8E5m2fnuz: return {"float8_e5m2fnuz", NumberKind::Float, 8};
    case Uint4: return {"uint4", NumberKind::Unsigned, 4};
    case Int4: return {"int4", NumberKind::Signed, 4};
    case Float4E2m1: return {"float4_e2m1fn", NumberKind::Float, 4};
    case Float8E8m0: return {"float8_e8m0fnu", NumberKind::Float, 8};
    case Uint2: return {"uint2", NumberKind::Unsigned, 2};
    case Int2: return {"int2", NumberKind::Signed, 2};
  }
  return {"unknown", NumberKind::None, 8};
}

/// The returned view is null-terminated.
constexpr std::string_view nameOf(ElementType type) {
  return traitsOf(type).name;
}
constexpr int elementSize(ElementType type) {
  return (traitsOf(type).bits + 7) / 8;
}
constexpr bool isComplex(ElementType type) {
  return traitsOf(type).kind == NumberKind::Complex;
}
/// Whether kernels take it. They see a complex number as two reals, and a string as its handle.
constexpr bool isValid(ElementType type) {
  return traitsOf(type).kind != NumberKind::None && type != ElementType::String && !isComplex(type);
}
constexpr bool isFloat(ElementType type) {
  return traitsOf(type).kind == NumberKind::Float;
}
constexpr bool isSignedInteger(ElementType type) {
  return traitsOf(type).kind == NumberKind::Signed;
}
constexpr bool isUnsignedInteger(ElementType type) {
  return traitsOf(type).kind == NumberKind::Unsigned;
}
constexpr bool isInteger(ElementType type) {
  return isSignedInteger(type) || isUnsignedInteger(type);
}

/// The type that arithmetic on `type` is carried out in: float32, float64, int64 or uint64.
constexpr ElementType computeTypeOf(ElementType type) {
  if (isFloat(type)) return type == ElementType::Float64 ? type : ElementType::Float32;
  return type == ElementType::Uint64 ? type : ElementType::Int64;
}

}  // namespace rlx
