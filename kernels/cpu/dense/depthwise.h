#pragma once

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/convolution_shape.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

/// A convolution with 1, 4 or 8 inputs in each group, and as many outputs. x has a channel stride
/// of 1, and the weights are the matrix [taps * groupInputs, channels] as packPanels() wrote it.
/// It takes seven pixels of one vector of channels at a time, and makes no padded copy of x.
void convolveDepthwise(const Context& context, const ConvolutionShape& shape, const float* x,
                       const float* weights, float* y, const Epilogue& epilogue);

}  // namespace rlx::cpu
