// One pass of Stockham's self-sorting FFT, which needs no bit reversal.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"

namespace rlx::cpu {

/// The greatest prime that a pass takes as its radix.
inline constexpr int64_t kMaxRadix = 31;

/// Complex numbers with their parts in two arrays, so that vectors need no shuffles.
template <typename T>
struct SplitComplex {
  T* real = nullptr;
  T* imaginary = nullptr;

  SplitComplex operator+(int64_t offset) const { return {real + offset, imaginary + offset}; }
  /// Swapping the parts before and after a transform makes it the inverse one.
  SplitComplex swapped() const { return {imaginary, real}; }
};

/// With w = exp(-2 pi i / (radix * groups)):
///   target[g, j, :] = w^(g j) * the sum over k of source[k, g, :] w^(groups j k)
template <typename T>
struct FourierPass {
  int64_t radix;  ///< 2, 4, or odd and at most kMaxRadix.
  int64_t groups;
  int64_t width;  ///< The extent of the last axis, along which vectors run.
  SplitComplex<T> source;
  SplitComplex<T> target;
  SplitComplex<T> roots;  ///< w^n lies at n * rootStride.
  int64_t rootStride;
};

/// For float and double.
template <typename T>
void runPass(Isa isa, const FourierPass<T>& pass);

}  // namespace rlx::cpu
