// Conversions between element types, with the meaning of ONNX's Cast.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"

namespace rlx::cpu {

/// What a float8 type makes of a number beyond its range. Other types ignore this.
enum class Overflow : uint8_t {
  NonFinite,  ///< Infinity where the type has one, else NaN.
  Saturate,   ///< The finite number that is nearest.
};

/// target[i] = source[i], on the calling thread. The arrays must not overlap, unless they are the
/// same array and the target's elements are no wider than the source's.
///
/// - To a float type: rounded once, to nearest with ties to even. Float4 always saturates, and
///   turns NaN into zero. Float8E8m0 rounds magnitudes up, which is Cast's default.
/// - Float to integer: truncated and saturated; NaN gives 0. The 4-bit and 2-bit types wrap
///   instead, as ONNX's own tests expect.
/// - Integer to integer: the low bits are kept.
/// - To bool: whether the value differs from zero.
void convert(Isa isa, ElementType from, const void* source, ElementType to, void* target,
             int64_t count, Overflow overflow = Overflow::NonFinite);

}  // namespace rlx::cpu
