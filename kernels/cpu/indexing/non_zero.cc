#include <cstring>

#include "kernels/cpu/elementwise/axes.h"
#include "kernels/cpu/indexing/selection.h"

namespace rlx::cpu {

int64_t findNonZero(int rank, const AxisArray& extents, const uint8_t* flags,
                    int64_t* coordinates) {
  // The first row collects flat positions, without a branch on each flag.
  constexpr int64_t kWord = sizeof(uint64_t);
  const int64_t count = elementCount(rank, extents);
  int64_t length = 0;
  for (int64_t start = 0; start < count; start += kWord) {
    const int64_t end = std::min(start + kWord, count);
    uint64_t word = 1;
    if (end - start == kWord) std::memcpy(&word, flags + start, kWord);
    if (word == 0) continue;
    for (int64_t position = start; position < end; ++position) {
      coordinates[length] = position;
      length += flags[position] != 0 ? 1 : 0;
    }
  }
  for (int axis = rank - 1; axis > 0; --axis) {
    const int64_t extent = extents[axis];
    for (int64_t found = 0; found < length; ++found) {
      const int64_t position = coordinates[found];
      coordinates[axis * length + found] = position % extent;
      coordinates[found] = position / extent;
    }
  }
  return length;
}

}  // namespace rlx::cpu
