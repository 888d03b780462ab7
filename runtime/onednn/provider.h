// What the oneDNN module does for the runtime. The two may use different C++ libraries, so no
// exception and no library object passes between them.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/convolution_shape.h"

namespace rlx::runtime {

/// y = product + bias + y, over dense float32 x and y, none of them empty. A clamp is left to the
/// caller, since oneDNN's turns a NaN into a bound.
struct ProvidedShape {
  /// With none it is the matmul [window.batch, inputs] x [inputs, outputs].
  int spatialAxes = 0;
  cpu::Window window;
  cpu::FilterShape filter;
  /// The weights' type. With it, x is rounded to bfloat16 too where the CPU multiplies those.
  bool isBfloat16 = false;
  bool hasBias = false;
  bool addsToResult = false;
  int workers = 1;
};

struct ProvidedOperands {
  const float* x;
  /// Laid out as FilterShape says. What lies at one address never changes, so it is reordered once.
  const void* weights;
  const float* bias;
  float* y;
};

/// One thunk's product. Its functions return null, or a message that lasts until the next call.
class ProvidedProduct {
 public:
  virtual ~ProvidedProduct() = default;
  virtual const char* bind(const ProvidedShape& shape) noexcept = 0;
  virtual int64_t scratchBytes() const noexcept = 0;
  virtual const char* run(const cpu::Context& context,
                          const ProvidedOperands& operands) noexcept = 0;
};

/// Changes with anything in this file, or in those that it includes.
inline constexpr int kProviderInterface = 2;

/// The module's only export. Null if `interface` is not the module's, or memory has run out.
using MakeProvidedProduct = ProvidedProduct* (*)(int interface);

}  // namespace rlx::runtime
