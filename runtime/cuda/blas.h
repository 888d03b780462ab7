#pragma once

#include <cublasLt.h>

#include <array>

#include "runtime/cuda/errors.h"
#include "runtime/cuda/product.h"

namespace rlx::runtime {

/// A session's cuBLASLt.
class Blas {
 public:
  explicit Blas(bool allowsTf32);

 private:
  friend class MatrixProduct;

  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Owned<void*, cudaFree> workspace_;
  bool allowsTf32_;
};

/// A bound matmul. cuBLASLt takes the bias, the residual and a ReLU into its kernel; what it has no
/// form for (integers, negative strides) runs on a plain kernel.
class MatrixProduct {
 public:
  /// The operands have one rank, and the batch axes of x and the weights broadcast to y's.
  MatrixProduct(Blas& blas, const ProductOperands& operands);

  SlowPath operator()(const cuda::Context& context);

 private:
  enum Role : uint8_t { kLeft, kRight, kResidual, kResult, kRoles };

  bool arrangeMatrices();
  void arrangeBatches();
  void describe(bool addsBias);
  bool chooseAlgorithm(uint32_t alignment);
  void multiply(const cuda::Context& context, const std::array<std::byte*, kRoles>& first);

  Blas* blas_;
  ProductOperands operands_;
  cuda::ProductShape shape_;
  bool suitsLibrary_;

  int64_t rows_ = 0;
  bool isRightTransposed_ = false;
  std::array<int64_t, kRoles> leading_{};
  /// The library takes the last batch axis, and the others are a loop of calls.
  int batchRank_ = 0;
  AxisArray batches_{};
  std::array<AxisArray, kRoles> batchStrides_{};

  cublasLtMatmulDescOpaque_t operation_{};
  std::array<cublasLtMatrixLayoutOpaque_t, kRoles> layouts_{};
  uint32_t chosenAlignment_ = 0;
  bool hasAlgorithm_ = false;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace rlx::runtime
