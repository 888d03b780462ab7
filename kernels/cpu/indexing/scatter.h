// Updates a tensor at indices, in place. Updates are applied one after another in row-major order,
// so where indices repeat the last replacement wins, and sums always have the same bits.
#pragma once

#include "kernels/cpu/indexing/indices.h"
#include "kernels/scatter_mode.h"

namespace rlx::cpu {

// `canScatter(mode, shape.element)` must hold, and the updates must not overlap `indexed`.

[[nodiscard]] IndexFault scatterSlices(const SliceIndexing& shape, ScatterMode mode,
                                       const void* indices, const void* slices, void* indexed);

[[nodiscard]] IndexFault scatterElements(const ElementIndexing& shape, ScatterMode mode,
                                         const void* indices, const void* elements, void* indexed);

}  // namespace rlx::cpu
