#pragma once

#include <cudnn.h>

#include <map>
#include <memory>
#include <vector>

#include "runtime/cuda/errors.h"
#include "runtime/cuda/product.h"

namespace rlx::runtime {

/// cuDNN's way to do one convolution.
struct ConvolutionEngine;

/// A session's cuDNN, and the engines that it has chosen.
class Convolutions {
 public:
  explicit Convolutions(bool allowsTf32);

 private:
  friend class ConvolutionProduct;

  /// With `fuses` it gives y, and otherwise dense sums. Null where cuDNN has no such engine.
  std::shared_ptr<const ConvolutionEngine> engineFor(const cuda::ConvolutionShape& shape,
                                                     const ProductOperands& operands, bool fuses);

  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  bool allowsTf32_;
  std::map<std::vector<int64_t>, std::shared_ptr<const ConvolutionEngine>> engines_;
};

/// A bound convolution. In order of preference: cuDNN with the bias, residual and ReLU fused; cuDNN
/// and then a kernel for those; a plain kernel.
class ConvolutionProduct {
 public:
  ConvolutionProduct(Convolutions& library, const cuda::ConvolutionShape& shape,
                     const ProductOperands& operands, Binder& binder);

  SlowPath operator()(const cuda::Context& context) const;

 private:
  Convolutions* library_;
  cuda::ConvolutionShape shape_;
  ProductOperands operands_;
  std::shared_ptr<const ConvolutionEngine> engine_;
  bool fuses_ = false;
};

}  // namespace rlx::runtime
