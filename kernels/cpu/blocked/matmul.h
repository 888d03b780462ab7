#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/panel.h"
#include "kernels/cpu/dense/block.h"
#include "kernels/cpu/dense/blocking.h"

namespace rlx::cpu {

/// y[row, column] = sum over k of a[row, k] * b[k, column], where b is in any format but Float32.
struct BlockedMatMulShape {
  BlockedLayout b;
  int64_t rows = 0;
  int64_t aRowStride = 0;
  int64_t yRowStride = 0;
  /// Whether each block of a may be rounded to 16 bits, so that codes are multiplied as integers.
  bool roundsInputs = false;
};

/// A product with every choice made. It owns no memory, and y must not overlap a or b.
class BlockedMatMulKernel {
 public:
  BlockedMatMulKernel() = default;
  BlockedMatMulKernel(const BlockedMatMulShape& shape, Isa isa, int workers);

  int64_t scratchBytes() const { return scratchBytes_; }

  void run(const Context& context, const float* a, const std::byte* b, float* y,
           const Epilogue& epilogue) const;

 private:
  enum class Method : uint8_t {
    Rounded,   ///< Integer products, for any number of rows.
    Floats,    ///< A few rows, with the weights expanded in registers.
    Expanded,  ///< Panels are expanded into scratch, for the float32 tiles.
  };

  /// Fills in the left-hand side of `product` for a band of rows.
  void prepare(const Context& context, const float* a, PanelProduct& product) const;
  void multiplyExpanded(const PanelProduct& product, float* scratch) const;
  int64_t paddedDepth() const { return shape_.b.blocks() * shape_.b.blockDepth; }

  BlockedMatMulShape shape_;
  Method method_ = Method::Floats;
  const PanelKernels* kernels_ = nullptr;
  BlockKernel multiplyBlock_ = nullptr;
  Split bands_;
  Split columns_;
  Split tasks_;  ///< Of the parts of `columns_`.
  int64_t scratchBytes_ = 0;
};

}  // namespace rlx::cpu
