// kernels/cuda/numbers.cuh for a host compiler, with its PTX left out.
#pragma once
// The names here are CUDA's, and that file tests for NaN as device code must, by x != x.
#pragma GCC system_header

#include <bit>
#include <utility>

#define __device__

inline float __uint_as_float(unsigned bits) {
  return std::bit_cast<float>(bits);
}
inline int atomicCAS(int* target, int expected, int value) {
  return std::exchange(*target, *target == expected ? value : *target);
}

// Only functions that these kernels never call use the rest.
unsigned __float_as_uint(float value);
float __double2float_rz(double value);
struct ThreadIndex {
  unsigned x;
};
extern const ThreadIndex blockIdx;
extern const ThreadIndex blockDim;
extern const ThreadIndex threadIdx;

#define asm(...)
#include "kernels/cuda/numbers.cuh"
#undef asm
