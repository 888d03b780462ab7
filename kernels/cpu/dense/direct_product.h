// Products for which packing and register tiles cost more than they save.
// Those are matrices of under 16 columns and a few hundred multiply-adds, alone or batched, and a
// matrix times one or two vectors that are not packed.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

/// y[r, c] = epilogue(sum over k of a[r, k] * b[k, c]), with every operand read where it lies.
struct DirectProduct {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t aRowStride = 0;
  int64_t bRowStride = 0;
  int64_t bColumnStride = 1;
  int64_t yRowStride = 0;
};

/// Leaves the epilogue's `finish` to its caller.
using DirectKernel = void (*)(const DirectProduct& product, const float* a, const float* b,
                              float* y, const Epilogue& epilogue);

/// The kernel for tiny matrices, or for dot products of a matrix's rows with a vector or two; null
/// for any other product. It also serves any block of that product whose columns start at a panel.
DirectKernel findDirectKernel(const DirectProduct& product, Isa isa);

}  // namespace rlx::cpu
