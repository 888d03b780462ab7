// The part of the indexing family whose data decides how long its result is.
#pragma once

#include "runtime/thunks/families.h"

namespace rlx::runtime {

std::unique_ptr<Thunk> makeSelectionThunk(const fb::Thunk& thunk, Loader& loader);

}  // namespace rlx::runtime
