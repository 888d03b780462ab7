// Channels-last convolution over one to three spatial axes.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/block.h"
#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/convolution_shape.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

int64_t packedFilterElements(const FilterShape& filter);

/// Packs dense weights: each group's matrix [taps * groupInputs, groupOutputs] in turn, or the one
/// matrix [taps * groupInputs, outputs] of a channelwise filter.
void packFilter(const FilterShape& filter, const float* weights, float* packed);

/// A float32 convolution with every choice made. Windows are read where they lie, as segments of
/// a product's rows. x is copied once, and only if it needs padding or its channels are strided.
class ConvolutionKernel {
 public:
  ConvolutionKernel() = default;
  /// Weights that are not `packed` ahead of time are dense, and each run packs them.
  ConvolutionKernel(const ConvolutionShape& shape, bool packed, Isa isa, int workers);

  int64_t scratchBytes() const {
    return (filterElements_ + stagedElements_) * int64_t{sizeof(float)};
  }

  /// y must not overlap x or the weights.
  void run(const Context& context, const float* x, const float* weights, float* y,
           const Epilogue& epilogue = {}) const;

 private:
  void planStaging();
  void planSegments();
  void stage(const Context& context, const float* x, float* staged) const;
  void findRows(IndexRange pixels, const float* x, const float** rows) const;
  void runPart(const Blocking::Part& part, const float* x, const float* weights, float* y,
               const Epilogue& epilogue, int worker) const;

  ConvolutionShape given_;
  ConvolutionShape shape_;  ///< Over the copy of x, if there is one.
  int64_t filterElements_ = 0;
  int64_t stagedElements_ = 0;
  BlockKernel multiply_ = nullptr;
  Blocking blocking_;
  int64_t segmentsPerLine_ = 1;
  Split segments_;      ///< A step in depth takes several whole segments,
  Split segmentDepth_;  ///< or part of one.
};

}  // namespace rlx::cpu
