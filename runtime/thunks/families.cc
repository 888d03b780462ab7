#include "runtime/thunks/families.h"

namespace rlx::runtime {

std::unique_ptr<Thunk> makeThunk(const fb::Thunk& thunk, Loader& loader) {
  for (const auto make : {makeElementwiseThunk, makeDenseThunk, makeBasicThunk, makeReductionThunk,
                          makeIndexingThunk, makeAttentionThunk, makeControlThunk,
                          makeOrderingThunk, makeRandomThunk, makeQuantizedThunk, makeTreesThunk}) {
    if (std::unique_ptr<Thunk> made = make(thunk, loader)) return made;
  }
  fail(RLX_UNAVAILABLE, "a %s thunk can't run on the CPU",
       fb::EnumNameThunkKind(thunk.kind_type()));
}

}  // namespace rlx::runtime
