// Matrices of which each row lists a few columns. One that is out of range counts for nothing.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"

namespace rlx::cpu {

struct SparseRows {
  const int64_t* columns;  ///< [rows, entries]
  int64_t rows;
  int64_t entries;  ///< Below 2^32.
  int64_t width;
};

constexpr int64_t countRepeatsScratchBytes(int64_t width) {
  return width * int64_t{sizeof(uint32_t)};
}
/// counts[r, i] = how often row r has the column columns[r, i], if it has it first at i; else 0.
/// The time doesn't depend on the width.
void countRepeats(const Context& context, const SparseRows& x, float* counts);

/// y[r, c] = the sum, in order, over i of values[r, i] * weights[columns[r, i], c]. An entry whose
/// value is 0 is passed over.
template <typename T>
void multiplySparse(const Context& context, const SparseRows& x, const T* values, const T* weights,
                    int64_t outputs, T* y);

}  // namespace rlx::cpu
