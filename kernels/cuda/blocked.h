// Products with, and look-ups in, a matrix that is stored as kernels/cpu/blocked/layout.h says, in
// Float16, Int8 or Int4. Activations are float32, float16 or bfloat16, and sums are float32.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/layout.h"
#include "kernels/cuda/epilogue.h"

namespace rlx::cuda {

struct Context;

/// Of a matrix's data, and of the memory that it is expanded into.
inline constexpr uint32_t kBlockedAlignment = 16;
inline constexpr int64_t kMaxBlockedDepth = int64_t{1} << 30;
/// Rows of the matrix that a thread takes at once. They never span two blocks.
inline constexpr int kStepDepth = cpu::kMinCodeBlockDepth;

struct BlockedMatrix {
  cpu::BlockedLayout layout;
  const std::byte* data = nullptr;

  /// The distance between the columns that `expandBlocked` writes.
  int64_t expandedStride() const { return roundUp(layout.depth, kStepDepth); }
  int64_t expandedElements() const {
    return layout.panels() * cpu::kPanelColumns * expandedStride();
  }
};

/// The rest of y[row, column] = epilogue(sum over k of a[row, k] * matrix[k, column]).
struct BlockedProduct {
  ElementType type = ElementType::Float32;
  int64_t rows = 0;
  const void* a = nullptr;
  int64_t aStride = 0;
  void* y = nullptr;
  int64_t yStride = 0;
  Epilogue epilogue;
};

/// Decodes the weights in registers, once for every eight rows, so it suits few rows. The bits of a
/// row of y depend neither on the run nor on the other rows. y must not overlap a.
void multiplyBlocked(const Context& context, const BlockedMatrix& matrix,
                     const BlockedProduct& product);

/// target[column * expandedStride() + k] = matrix[k, column]. It needs `expandedElements()` of
/// `type`; those beyond the matrix mean nothing.
void expandBlocked(const Context& context, const BlockedMatrix& matrix, ElementType type,
                   void* target);

/// y[position, k] = matrix[k, indices[position]]. A negative index counts from the end, and one out
/// of range is reported.
void gatherColumns(const Context& context, const BlockedMatrix& matrix, const int64_t* indices,
                   int64_t count, float* y);

}  // namespace rlx::cuda
