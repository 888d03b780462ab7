// Callers see complex numbers. Kernels, thunks and the IR see their parts, along a last axis of 2.
#pragma once

#include "kernels/element_type.h"

namespace rlx {

/// Any type that isn't complex is its own part.
constexpr ElementType partTypeOf(ElementType type) {
  if (type == ElementType::Complex64) return ElementType::Float32;
  return type == ElementType::Complex128 ? ElementType::Float64 : type;
}

constexpr bool isPartOfComplex(ElementType type) {
  return type == ElementType::Float32 || type == ElementType::Float64;
}

/// `part` must be float32 or float64.
constexpr ElementType complexTypeOf(ElementType part) {
  return part == ElementType::Float64 ? ElementType::Complex128 : ElementType::Complex64;
}

}  // namespace rlx
