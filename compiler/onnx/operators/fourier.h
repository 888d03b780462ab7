// The discrete Fourier transform, built from small matrix products.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// (x[signals, n, 1 or 2]) -> [signals, bins, 2], the first `bins` of the sums of
/// x[j] exp(sign 2 pi i j k / n). The last axis holds the real and imaginary parts. Memory is
/// linear in n. Time is about n log n for a constant n, and n sqrt(n) for one known only at run
/// time.
Value fourierTransform(Builder& b, Value x, Dim bins, int sign);

}  // namespace rlx::compiler
