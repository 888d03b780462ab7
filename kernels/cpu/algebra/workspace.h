#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/strided/matrix.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Hands out aligned pieces of scratch. Without memory it only counts them, so the constructor that
/// takes a solver's arrays also tells their size.
class Workspace {
 public:
  explicit Workspace(std::byte* memory = nullptr) : memory_(memory) {}

  int64_t bytesTaken() const { return taken_; }

  template <typename T>
  T* take(int64_t count) {
    T* piece = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + taken_) : nullptr;
    taken_ += (count * int64_t{sizeof(T)} + kScratchAlignment - 1) & -kScratchAlignment;
    return piece;
  }

  template <typename T>
  Matrix<T> takeMatrix(int64_t rows, int64_t columns) {
    const int64_t stride = columns < kLongRow ? columns : strideFor<T>(columns);
    return {take<T>(rows * stride), rows, columns, stride};
  }

  /// An odd number of cache lines, so that the rows of a column spread over the cache's sets.
  template <typename T>
  static int64_t strideFor(int64_t columns) {
    constexpr int64_t kLine = kScratchAlignment / sizeof(T);
    return (divideRoundingUp(columns, kLine) | 1) * kLine;
  }

 private:
  static constexpr int64_t kLongRow = 64;

  std::byte* memory_;
  int64_t taken_ = 0;
};

}  // namespace rlx::cpu
