// Each family makes the thunks of its own kinds, and gives null for any other. Thunks are made
// once for a session; `cold` has that code, their constructors included, compiled for size.
#pragma once

#include <memory>

#include "runtime/execution/thunk.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

[[gnu::cold]] std::unique_ptr<Thunk> makeAlgebraThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeAttentionThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeBasicThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeBlockedThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeCacheThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeControlThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeDenseThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeElementwiseThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeHostThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeIndexingThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeOrderingThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeQuantizedThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeRandomThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeReductionThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeSparseThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeTextThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeTreesThunk(const fb::Thunk& thunk, Loader& loader);

// These two make thunks only for a device. The session, not the plan, decides whether a Hook or a
// CustomCall leaves it.
[[gnu::cold]] std::unique_ptr<Thunk> makeDeviceCallThunk(const fb::Thunk& thunk, Loader& loader);
[[gnu::cold]] std::unique_ptr<Thunk> makeKernelLaunchThunk(const fb::Thunk& thunk, Loader& loader);

/// `fallback` itself, unless the thunk has machine code that the session may run.
[[gnu::cold]] std::unique_ptr<Thunk> withNativeCode(const fb::Thunk& thunk,
                                                    std::unique_ptr<Thunk> fallback,
                                                    Loader& loader);

/// For the session's device, or for the CPU.
[[gnu::cold]] std::unique_ptr<Thunk> makeThunk(const fb::Thunk& thunk, Loader& loader);

}  // namespace rlx::runtime
