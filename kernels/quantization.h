#pragma once

#include <cstdint>

#include "kernels/element_type.h"

namespace rlx {

constexpr bool isByteInteger(ElementType type) {
  return type == ElementType::Uint8 || type == ElementType::Int8;
}

/// The 8-bit integer q stands for (q - zero) * scale.
struct Quantization {
  ElementType type = ElementType::Uint8;
  float scale = 1;
  int32_t zero = 0;

  int32_t lowest() const { return type == ElementType::Int8 ? INT8_MIN : 0; }
  int32_t highest() const { return lowest() + UINT8_MAX; }
  /// The bounds of the scale keep its reciprocal, and every number that it gives, normal.
  bool isValid() const {
    return isByteInteger(type) && zero >= lowest() && zero <= highest() && scale > 1e-30F &&
           scale < 1e30F;
  }
  bool operator==(const Quantization&) const = default;
};

}  // namespace rlx
