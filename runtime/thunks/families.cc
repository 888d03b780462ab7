#include "runtime/thunks/families.h"

#include "runtime/device/device.h"
#include "runtime/device/staged.h"

namespace rlx::runtime {

std::unique_ptr<Thunk> makeThunk(const fb::Thunk& thunk, Loader& loader) {
  if (Device* device = loader.executor.buffers.device()) {
    if (std::unique_ptr<Thunk> made = makeDeviceCallThunk(thunk, loader)) return made;
    if (thunk.hostReason() != nullptr) return makeStagedThunk(thunk, loader);
    if (std::unique_ptr<Thunk> made = makeKernelLaunchThunk(thunk, loader)) return made;
    if (std::unique_ptr<Thunk> made = device->makeThunk(thunk, loader)) return made;
    const fb::ThunkKind kind = thunk.kind_type();
    if (kind == fb::ThunkKind::ReadDims || kind == fb::ThunkKind::DefineSymbols) {
      return makeBasicThunk(thunk, loader);
    }
    std::unique_ptr<Thunk> control = makeControlThunk(thunk, loader);
    require(control != nullptr, "a thunk that has a device form, or a reason to run on the host");
    return control;
  }
  for (const auto make :
       {makeElementwiseThunk, makeDenseThunk, makeBasicThunk, makeReductionThunk, makeIndexingThunk,
        makeAttentionThunk, makeControlThunk, makeOrderingThunk, makeRandomThunk,
        makeQuantizedThunk, makeTreesThunk, makeBlockedThunk, makeAlgebraThunk, makeHostThunk}) {
    if (std::unique_ptr<Thunk> made = make(thunk, loader)) return made;
  }
  fail(RLX_UNAVAILABLE, "a %s thunk can't run on the CPU",
       fb::EnumNameThunkKind(thunk.kind_type()));
}

}  // namespace rlx::runtime
