// Pooling, and the products and epilogues that cuBLASLt and cuDNN have no form for.
#pragma once

#include "kernels/cpu/dense/pooling.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/epilogue.h"

namespace rlx::cuda {

struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

/// For floats of 16 bits or more. `sums` may be y.
void finish(const Context& context, ElementType type, const Epilogue& epilogue, const void* sums,
            int64_t sumStride, Matrix shape, void* y);

/// The axes are y's, and strides count elements. Operands have stride 0 where they don't vary.
struct ProductShape {
  int rank = 2;
  AxisArray extents{};
  AxisArray aStrides{};
  AxisArray bStrides{};
  AxisArray yStrides{};
  int64_t depth = 0;
  int64_t aDepthStride = 0;
  int64_t bDepthStride = 0;
};

/// A thread to each result, for floats of 16 bits or more and 64-bit integers.
void plainMatMul(const Context& context, ElementType type, const ProductShape& shape,
                 const Epilogue& epilogue, const void* a, const void* b, void* y);

/// x is dense and channels-last, and the weights are dense [outputs, kernel..., group inputs].
struct ConvolutionShape {
  cpu::Window window;
  int64_t groups = 1;
  int64_t groupInputs = 0;
  int64_t outputs = 0;
  int64_t yStride = 0;
};

/// A thread to each result, for floats of 16 bits or more.
void plainConvolution(const Context& context, ElementType type, const ConvolutionShape& shape,
                      const Epilogue& epilogue, const void* x, const void* weights, void* y);

/// As kernels/cpu/dense/pooling.h, for floats of 16 bits or more. With `locates`, y is int64.
void pool(const Context& context, ElementType type, cpu::Pooling pooling, bool locates,
          const cpu::PoolingShape& shape, const void* x, void* y);

}  // namespace rlx::cuda
