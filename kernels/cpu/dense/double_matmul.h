#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/matmul.h"
#include "kernels/cpu/dense/strided/product.h"

namespace rlx::cpu {

/// A float64 matmul with every choice made. It owns no memory, and y must not overlap a or b. b
/// isn't packed, and a may have any strides.
class DoubleMatMulKernel {
 public:
  DoubleMatMulKernel() = default;
  DoubleMatMulKernel(const MatMulShape& shape, Isa isa, int workers);

  int64_t scratchBytes() const { return workers_ * method_.scratchBytes(); }

  /// `context` has at most as many workers as the kernel was made for.
  void run(const Context& context, const double* a, const double* b, double* y);

 private:
  void runBatches(const Context& context, IndexRange batches) const;

  MatMulShape shape_;
  Product<double> product_;
  ProductMethod<double> method_;
  int workers_ = 1;
  int64_t batches_ = 0;
  int64_t tasks_ = 1;  ///< That share the batches. If there is one, workers share each product.
  bool turns_ = false;
};

}  // namespace rlx::cpu
