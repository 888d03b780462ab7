#pragma once

#include <memory>

#include "runtime/thunks/families.h"

namespace rlx::runtime {

/// For a thunk of a device plan that runs on the host: the CPU's thunk, with the thunks nested in
/// it, between copies of the buffers that it touches.
std::unique_ptr<Thunk> makeStagedThunk(const fb::Thunk& thunk, Loader& loader);

}  // namespace rlx::runtime
