// Every type is ordered through unsigned integer keys. NaN is above everything, and the zeros tie.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernels/element_type.h"

namespace rlx::cpu {

/// Whether `type` has keys: bool, an integer of whole bytes, or a float of 16 bits or more.
constexpr bool isOrderable(ElementType type) {
  return isValid(type) && traitsOf(type).bits >= (isFloat(type) ? 16 : 8);
}

/// Maps the bits of an element to a key of the same width.
class KeyEncoder {
 public:
  /// Ascending keys then mean descending values, if `descending`.
  constexpr KeyEncoder(ElementType type, bool descending)
      : sign_(type == ElementType::Bool || isUnsignedInteger(type)
                  ? 0
                  : uint64_t{1} << (8 * elementSize(type) - 1)),
        infinity_(infinityBits(type)),
        flip_(descending ? ~uint64_t{0} : 0) {}

  template <std::unsigned_integral Bits>
  constexpr Bits operator()(Bits bits) const {
    const auto sign = static_cast<Bits>(sign_);
    auto key = static_cast<Bits>(bits ^ sign);
    if (infinity_ != 0) {
      const auto magnitude = static_cast<Bits>(bits & ~sign);
      // All ones for a negative number. A branch on the sign could not be predicted.
      const auto negative =
          static_cast<Bits>(static_cast<std::make_signed_t<Bits>>(bits) >> (8 * sizeof(Bits) - 1));
      key = static_cast<Bits>(sign + (magnitude ^ negative) - negative);
      if (magnitude > infinity_) key = static_cast<Bits>(~Bits{0});
    }
    return static_cast<Bits>(key ^ flip_);
  }

 private:
  static constexpr uint64_t infinityBits(ElementType type) {
    switch (type) {
      case ElementType::Float16: return 0x7C00;
      case ElementType::Bfloat16: return 0x7F80;
      case ElementType::Float32: return 0x7F800000;
      case ElementType::Float64: return 0x7FF0000000000000;
      default: return 0;
    }
  }

  uint64_t sign_;
  uint64_t infinity_;  ///< 0 for an integer.
  uint64_t flip_;
};

/// Returns `body(Bits{})` for the unsigned type of `size` bytes.
template <typename Body>
auto withBitsOfSize(int size, const Body& body) {
  switch (size) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

}  // namespace rlx::cpu
