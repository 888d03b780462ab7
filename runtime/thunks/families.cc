#include "runtime/thunks/families.h"

#include "runtime/device/device.h"
#include "runtime/device/staged.h"
#include "runtime/thunks/chain.h"

namespace rlx::runtime {
namespace {

// A kind of thunk that no family makes must stop the build, whatever the warnings are set to.
#pragma GCC diagnostic error "-Wswitch"

/// Null for a kind that the CPU lacks.
std::unique_ptr<Thunk> makeCpuThunk(const fb::Thunk& thunk, Loader& loader) {
  using enum fb::ThunkKind;
  switch (thunk.kind_type()) {
    case Copy:
    case Iota:
    case WriteDims:
    case ReadDims:
    case DefineSymbols: return makeBasicThunk(thunk, loader);
    case Elementwise:
    case Recurrence: return makeElementwiseThunk(thunk, loader);
    case Case:
    case Loop:
    case Group:
    case Append: return makeControlThunk(thunk, loader);
    case MatMul:
    case Convolution:
    case Pool: return makeDenseThunk(thunk, loader);
    case ConvolutionChain: return makeChainThunk(thunk.kind_as_ConvolutionChain(), loader);
    case Reduce:
    case Cumulative:
    case Softmax:
    case Norm: return makeReductionThunk(thunk, loader);
    case ArgReduce:
    case TopK:
    case Histogram: return makeOrderingThunk(thunk, loader);
    case Random:
    case Sample: return makeRandomThunk(thunk, loader);
    case Gather:
    case GatherElements:
    case Scatter:
    case DynamicSlice:
    case DynamicUpdateSlice:
    case NonZero:
    case NonMaxSuppression:
    case UniqueRows: return makeIndexingThunk(thunk, loader);
    case Attention: return makeAttentionThunk(thunk, loader);
    case IntegerMatMul:
    case IntegerConvolution: return makeQuantizedThunk(thunk, loader);
    case MapText:
    case SplitText:
    case TakePieces:
    case Lookup: return makeTextThunk(thunk, loader);
    case CountRepeats:
    case SparseProduct: return makeSparseThunk(thunk, loader);
    case KeyedForest:
    case TreeEnsemble: return makeTreesThunk(thunk, loader);
    case CustomCall:
    case Hook:
    case Infeed:
    case Outfeed: return makeHostThunk(thunk, loader);
    case Factorize:
    case TriangularSolve:
    case Fourier: return makeAlgebraThunk(thunk, loader);
    case BlockedMatMul:
    case GatherColumns: return makeBlockedThunk(thunk, loader);
    case OpenCache: return makeCacheThunk(thunk, loader);
    case Launch:
    case NONE: break;
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Thunk> makeThunk(const fb::Thunk& thunk, Loader& loader) {
  if (Device* device = loader.executor.buffers.device()) {
    if (std::unique_ptr<Thunk> made = makeDeviceCallThunk(thunk, loader)) return made;
    if (thunk.hostReason() != nullptr) return makeStagedThunk(thunk, loader);
    if (std::unique_ptr<Thunk> made = makeCacheThunk(thunk, loader)) return made;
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
  if (std::unique_ptr<Thunk> made = makeCpuThunk(thunk, loader)) {
    return withNativeCode(thunk, std::move(made), loader);
  }
  fail(RLX_UNAVAILABLE, "a %s thunk can't run on the CPU",
       fb::EnumNameThunkKind(thunk.kind_type()));
}

}  // namespace rlx::runtime
