#pragma once

#include <memory>

#include "runtime/execution/thunk.h"
#include "schemas/dense_generated.h"

namespace rlx::runtime {

/// Null where `fields` is.
std::unique_ptr<Thunk> makeChainThunk(const fb::ConvolutionChain* fields, const Loader& loader);

}  // namespace rlx::runtime
