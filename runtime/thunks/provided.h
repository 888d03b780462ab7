#pragma once

#include "runtime/thunks/families.h"

namespace rlx::runtime {

/// In a plan for oneDNN, a matmul or convolution whose weights are plain but flat goes to
/// that module, which is loaded for it. Null for any other thunk.
std::unique_ptr<Thunk> makeProvidedThunk(const fb::Thunk& thunk, Loader& loader);

}  // namespace rlx::runtime
