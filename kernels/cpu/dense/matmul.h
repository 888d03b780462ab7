#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/block.h"
#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/direct_product.h"
#include "kernels/cpu/dense/epilogue.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// y[batch..., row, column] = sum over k of a[batch..., row, k] * b[batch..., k, column].
/// The last axis of y is dense, and in float32 that of a. A batch stride of 0 broadcasts.
struct MatMulShape {
  struct Offsets {
    int64_t a = 0;
    int64_t b = 0;
    int64_t y = 0;
  };

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t aRowStride = 0;
  int64_t aColumnStride = 1;
  int64_t yRowStride = 0;
  /// Each matrix of b is as packPanels() wrote it, and the two strides below are not used.
  bool packed = false;
  int64_t bRowStride = 0;
  int64_t bColumnStride = 1;

  int batchRank = 0;
  AxisArray batch{};
  AxisArray aBatchStrides{};
  AxisArray bBatchStrides{};
  AxisArray yBatchStrides{};

  int64_t batchCount() const;
  Offsets offsetsOf(int64_t batchNumber) const;
  /// Takes the last batch axes as more rows, where they share b and their rows follow each other.
  MatMulShape withBatchesAsRows() const;
};

/// A float32 matmul with every choice made. It owns no memory, and y must not overlap a or b.
/// With packed weights, a row has the same bits among any number of rows.
class MatMulKernel {
 public:
  MatMulKernel() = default;
  MatMulKernel(const MatMulShape& shape, Isa isa, int workers);

  int64_t scratchBytes() const { return workers_ * packingElements_ * int64_t{sizeof(float)}; }

  /// `context` has at most as many workers as the kernel was made for.
  void run(const Context& context, const float* a, const float* b, float* y,
           const Epilogue& epilogue = {}) const {
    if (!isOneDirectCall_) return runBlocks(context, a, b, y, epilogue);
    direct_(directProduct_, a, b, y, epilogue);
    epilogue.finishBlock({0, shape_.rows}, {0, shape_.columns}, 0);
  }

  /// Says that little else is read between runs. Where the weights are a little too large for a
  /// cache that forgets the oldest first, each `turn` then has the next run start with those that
  /// the last one ended with. No result changes.
  void expectRepeats();
  void turn() { isBackwards_ = turns_ && !isBackwards_; }

 private:
  struct Operands;

  void runBlocks(const Context& context, const float* a, const float* b, float* y,
                 const Epilogue& epilogue) const;
  void runDirectPart(const Operands& operands, const Blocking::Part& part, int worker) const;
  void runPart(const Operands& operands, const Blocking::Part& part, int worker) const;
  Panels panelsOf(const float* b) const;

  MatMulShape shape_;
  BlockKernel multiply_ = nullptr;
  Blocking blocking_;
  Split depth_;
  int workers_ = 1;
  int64_t packingElements_ = 0;  ///< For each worker; 0 if b is read where it lies.
  DirectProduct directProduct_;
  DirectKernel direct_ = nullptr;
  bool isOneDirectCall_ = false;
  bool isOneTileRow_ = false;
  bool turns_ = false;
  bool isBackwards_ = false;
};

/// The same product, without packing or epilogue, for Int64 and Uint64. It wraps.
void integerMatMul(const Context& context, const MatMulShape& shape, const uint64_t* a,
                   const uint64_t* b, uint64_t* y);

}  // namespace rlx::cpu
