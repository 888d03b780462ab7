// Reads a tensor at indices. The result overlaps no other argument. No scratch is needed.
#pragma once

#include "kernels/cpu/context.h"
#include "kernels/cpu/indexing/indices.h"

namespace rlx::cpu {

[[nodiscard]] IndexFault gatherSlices(const Context& context, const SliceIndexing& shape,
                                      const void* indexed, const void* indices, void* slices);

[[nodiscard]] IndexFault gatherElements(const Context& context, const ElementIndexing& shape,
                                        const void* indexed, const void* indices, void* elements);

}  // namespace rlx::cpu
