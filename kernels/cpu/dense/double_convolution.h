#pragma once

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/convolution_shape.h"

namespace rlx::cpu {

/// The float64 convolution of a dense x with dense weights. It needs no scratch.
void doubleConvolution(const Context& context, const ConvolutionShape& shape, const double* x,
                       const double* weights, double* y);

}  // namespace rlx::cpu
