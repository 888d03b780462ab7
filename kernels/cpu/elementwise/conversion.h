// A conversion resolved to the loops that carry it out, for kernels that repeat it often.
#pragma once

#include "kernels/cpu/elementwise/convert.h"

namespace rlx::cpu {

using Converter = void (*)(const void* source, void* target, int64_t count);

/// One loop, or two with a type between them that holds every source value exactly.
struct Conversion {
  Converter first = nullptr;
  Converter second = nullptr;
  ElementType middle = ElementType::Float64;
};

/// Only saturation alters a value within its type, and only where that type has infinities.
constexpr bool changesNothing(ElementType from, ElementType to, Overflow overflow) {
  return from == to && !(overflow == Overflow::Saturate && to == ElementType::Float8E5m2);
}

Conversion chooseConversion(Isa isa, ElementType from, ElementType to, Overflow overflow);

/// Null where the pair has no vector loop.
Converter findVectorConverter(Isa isa, ElementType from, ElementType to);

}  // namespace rlx::cpu
