#include "runtime/thunks/families.h"

namespace rlx::runtime {

std::unique_ptr<Thunk> makeAlgebraThunk(const fb::Thunk& /*thunk*/, Loader& /*loader*/) {
  return nullptr;
}

}  // namespace rlx::runtime
