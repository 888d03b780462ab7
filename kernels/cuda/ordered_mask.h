// A causal mask, with any padding, in memory that is linear in the queries and the keys. It is
// plain C++, which the tests run on the host; nvcc lets a device call constexpr functions.
#pragma once

#include <cstdint>

namespace rlx::cuda {

/// One value for each query, or for each key, of every head. Strides count elements, and may be 0.
template <typename T>
struct MaskLine {
  const T* data = nullptr;
  int64_t batchStride = 0;
  int64_t headStride = 0;
  int64_t step = 0;

  constexpr T at(int64_t batch, int64_t head, int64_t position) const {
    return data[batch * batchStride + head * headStride + position * step];
  }
};

/// A key whose mark is past a query's bound is hidden from it.
struct OrderedMask {
  MaskLine<int64_t> bounds;  ///< By query. The others are by key.
  MaskLine<int64_t> marks;
  MaskLine<float> shown;
  MaskLine<float> hidden;

  constexpr bool exists() const { return bounds.data != nullptr; }

  constexpr float at(int64_t batch, int64_t head, int64_t query, int64_t key) const {
    // Both are read, so that no load waits for another.
    const float whenShown = shown.at(batch, head, key);
    const float whenHidden = hidden.at(batch, head, key);
    return bounds.at(batch, head, query) < marks.at(batch, head, key) ? whenHidden : whenShown;
  }
};

}  // namespace rlx::cuda
