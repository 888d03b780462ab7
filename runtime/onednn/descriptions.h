// A product in oneDNN's terms.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "runtime/onednn/provider.h"

namespace rlx::runtime::onednn {

/// The operands as the runtime holds them.
struct Layouts {
  explicit Layouts(const ProvidedShape& shape);

  dnnl::memory::desc x;
  dnnl::memory::desc weights;
  dnnl::memory::desc bias;  ///< Empty if there is none.
  dnnl::memory::desc y;
};

/// The primitive takes y and the bias as they are. It may want x in bfloat16, and the weights in
/// any type and order. Its scratch is the caller's.
dnnl::primitive_desc describeProduct(const dnnl::engine& engine, const ProvidedShape& shape,
                                     const Layouts& layouts);

}  // namespace rlx::runtime::onednn
