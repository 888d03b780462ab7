// What the kernels that work along an axis share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/reduction_kinds.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Elements in one task of a kernel that is bound by memory: about five microseconds from cache.
inline constexpr int64_t kTaskElements = 65536;

/// The float32 lanes of the widest vector on any instruction set.
inline constexpr int64_t kMostLanes = 16;

/// How many rows of a block with this stride are combined in registers, before their result is
/// combined with the others'. Far-apart rows are separate streams, which may share a cache set.
constexpr int64_t rowsPerGroup(int64_t stride) {
  return stride <= 32 ? 128 : 8;
}

constexpr int64_t alignedBytes(int64_t count, int64_t size) {
  return roundUp(count * size, kScratchAlignment);
}

inline const std::byte* advance(const void* pointer, int64_t elements, ElementType type) {
  return static_cast<const std::byte*>(pointer) + elements * elementSize(type);
}
inline std::byte* advance(void* pointer, int64_t elements, ElementType type) {
  return static_cast<std::byte*>(pointer) + elements * elementSize(type);
}

/// The size of the equal parts, each a multiple of `multiple`, that cut `extent` into as few pieces
/// of about `most` as possible. At least 1.
constexpr int64_t evenPart(int64_t extent, int64_t most, int64_t multiple = 1) {
  if (extent <= most || extent <= 1) return extent > 0 ? extent : 1;
  const int64_t parts = divideRoundingUp(extent, most > 0 ? most : 1);
  return roundUp(divideRoundingUp(extent, parts), multiple);
}

/// The bits, as a 64-bit integer, of the least or greatest value of an integer or bool type.
constexpr uint64_t integerExtreme(ElementType type, bool greatest) {
  if (type == ElementType::Bool) return greatest ? 1 : 0;
  const uint64_t ones = ~uint64_t{0} >> (64 - traitsOf(type).bits);
  if (isUnsignedInteger(type)) return greatest ? ones : 0;
  return greatest ? ones >> 1 : ~(ones >> 1);
}

/// Writes what `reduction` gives for no elements of `type`, as one element of its compute type.
void writeIdentity(Reduction reduction, ElementType type, void* target);

}  // namespace rlx::cpu
