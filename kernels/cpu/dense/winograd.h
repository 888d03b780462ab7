// 3x3 convolution with 2.25 or 4 times fewer multiplications, for 1.8 or 4 times the weights.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/block.h"
#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/convolution_shape.h"
#include "kernels/cpu/dense/winograd_transforms.h"

namespace rlx::cpu {

/// One group of at least 16 adjacent input channels, under a 3x3 window without stride or dilation.
bool suitsWinograd(const ConvolutionShape& shape);

/// The tile that is expected to be fastest, or 0 where the direct kernel is.
int bestWinogradTile(const ConvolutionShape& shape);

/// Computes what ConvolutionKernel does, from weights that transformWinogradWeights() wrote.
class WinogradKernel {
 public:
  WinogradKernel() = default;
  WinogradKernel(const ConvolutionShape& shape, int tile, Isa isa, int workers);

  int64_t scratchBytes() const;
  void run(const Context& context, const float* x, const float* weights, float* y,
           const Epilogue& epilogue = {}) const;

 private:
  struct Operands;
  struct Origin {
    int64_t image;
    int64_t row;
    int64_t column;
  };

  Origin originOf(int64_t tile) const;
  void transformInputs(const Operands& operands, IndexRange tiles, float* points) const;
  void computeOutputs(const Operands& operands, IndexRange tiles, IndexRange columns,
                      const float* points, int worker) const;
  void finish(const Epilogue& epilogue, IndexRange tiles, IndexRange columns, int worker) const;

  ConvolutionShape shape_;
  int64_t tile_ = 0;
  int64_t tilesDown_ = 0;
  int64_t tilesAcross_ = 0;
  int workers_ = 1;
  BlockKernel multiply_ = nullptr;
  WinogradTransforms transforms_;
  Split tiles_{.parts = 0};
  Split columns_;
  /// With too few tiles to go round, all are transformed first and the workers split the columns.
  bool sharesInputs_ = false;
  int64_t inputPointStride_ = 0;
  int64_t outputPointStride_ = 0;
};

}  // namespace rlx::cpu
