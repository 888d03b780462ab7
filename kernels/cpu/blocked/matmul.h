#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/panel.h"
#include "kernels/cpu/blocked/rounded.h"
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

/// A product with every choice made. It owns no memory, and y must not overlap a or b. With Float16
/// or with rounded inputs, the bits of a row of y don't depend on the other rows or their number.
class BlockedMatMulKernel {
 public:
  BlockedMatMulKernel() = default;
  BlockedMatMulKernel(const BlockedMatMulShape& shape, Isa isa, int workers);

  int64_t scratchBytes() const { return scratchBytes_; }

  void run(const Context& context, const float* a, const std::byte* b, float* y,
           const Epilogue& epilogue) const;

 private:
  enum class Method : uint8_t {
    Direct,    ///< A few rows, with the weights decoded in registers.
    Widened,   ///< Panels are widened into scratch, for integer products.
    Expanded,  ///< Panels are expanded into scratch, for the float32 tiles.
  };
  struct Part;

  /// Fills in the left-hand side of `part`, which is a whole band of rows.
  void prepare(const Context& context, const float* a, Part& part) const;
  void multiplyInTiles(const Part& part, std::byte* scratch) const;
  /// Multiplies some rows by panel number `panel`, and by those `spacing` apart after it.
  void multiplyTile(const Part& part, IndexRange rows, int64_t panel, int64_t spacing,
                    PanelTile& tile) const;
  void multiplyExpanded(const Part& part, float* scratch) const;

  BlockedMatMulShape shape_;
  Method method_ = Method::Direct;
  const PanelKernels* kernels_ = nullptr;
  const RoundedKernels* rounded_ = nullptr;  ///< Null where the inputs stay floats.
  const TileKernels* tiles_ = nullptr;
  BlockKernel multiplyBlock_ = nullptr;
  int64_t blocks_ = 0;
  int64_t paddedDepth_ = 0;
  int64_t depthStep_ = 0;
  int64_t expandedColumns_ = 0;
  Split bands_;
  Split columns_;
  Split tasks_;  ///< Of the parts of `columns_`.
  /// Scratch holds a decoded panel, or some, for each worker, and then the band's left-hand side.
  int64_t workerBytes_ = 0;
  int64_t leftOffset_ = 0;
  int64_t scratchBytes_ = 0;
};

}  // namespace rlx::cpu
