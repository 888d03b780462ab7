// What both ways of attending share: laying out scratch, and moving rows in and out of it.
#pragma once

#include <cstdint>

#include "kernels/cpu/attention/steps.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu::attention {

/// Hands out aligned parts of scratch, as offsets in bytes.
class ScratchLayout {
 public:
  /// A size too large to hold makes `bytes` so large that no session can reserve it.
  int64_t addFloats(int64_t rows, int64_t columns);
  int64_t addBytes(int64_t bytes) { return addFloats(1, divideRoundingUp(bytes, sizeof(float))); }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

inline float* floatsAt(std::byte* scratch, int64_t offset) {
  return reinterpret_cast<float*>(scratch + offset);
}

/// Some rows of one head.
struct HeadRows {
  int64_t batch = 0;
  int64_t head = 0;
  IndexRange rows;
};

/// Copies the first `columns` of each row, as float32.
void loadRows(Isa isa, const HeadTensor& source, HeadRows place, int64_t columns, float* target,
              int64_t targetStride);
/// The rows where they lie if they are float32, and otherwise widened into `room`.
Rows floatRows(Isa isa, const HeadTensor& source, HeadRows place, int64_t columns, float* room);
/// target[column * targetStride + row] = source[row][column]
void transposeRows(Isa isa, Rows source, int64_t rows, int64_t columns, float* target,
                   int64_t targetStride);

/// Computes the mask of some queries and keys. `scratch` is the program's, for one block.
void evaluateMask(const AttentionMask& mask, HeadRows queries, IndexRange keys, float* target,
                  int64_t targetStride, std::byte* scratch);
int64_t maskScratchBytes(const AttentionMask& mask);

}  // namespace rlx::cpu::attention
