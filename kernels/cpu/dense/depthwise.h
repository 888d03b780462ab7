#pragma once

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/convolution_shape.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

/// A convolution with one input and one output in each group. x has a channel stride of 1, and the
/// weights are the matrix [taps, channels] as packPanels() wrote it.
void convolveDepthwise(const Context& context, const ConvolutionShape& shape, const float* x,
                       const float* weights, float* y, const Epilogue& epilogue);

}  // namespace rlx::cpu
