// Every primitive. Lowering and differentiation make a table over this list, so the build fails for
// one that lacks a lowering, or of whose gradient nothing is said. Few files include it, so that a
// new primitive rebuilds little.
#pragma once

#include <array>
#include <type_traits>

#include "compiler/ir/primitive.h"

namespace rlx::compiler {

// Each is defined in ops/, but for the last, which lives only while gradients are taken.
#define RLX_PRIMITIVES(ROW) \
  ROW(Factorize)            \
  ROW(TriangularSolve)      \
  ROW(Fourier)              \
  ROW(Concat)               \
  ROW(Pad)                  \
  ROW(UpdateSlice)          \
  ROW(Attention)            \
  ROW(BlockedConstant)      \
  ROW(GatherColumns)        \
  ROW(OpenCache)            \
  ROW(CloseCache)           \
  ROW(CachePart)            \
  ROW(Constant)             \
  ROW(DimValues)            \
  ROW(ReadDims)             \
  ROW(Check)                \
  ROW(Iota)                 \
  ROW(Case)                 \
  ROW(Group)                \
  ROW(Loop)                 \
  ROW(MatMul)               \
  ROW(Conv)                 \
  ROW(ConvChain)            \
  ROW(Pool)                 \
  ROW(DynamicSlice)         \
  ROW(DynamicUpdateSlice)   \
  ROW(Elementwise)          \
  ROW(Fused)                \
  ROW(CustomCall)           \
  ROW(Launch)               \
  ROW(Hook)                 \
  ROW(Infeed)               \
  ROW(Outfeed)              \
  ROW(Gather)               \
  ROW(GatherTuples)         \
  ROW(GatherElements)       \
  ROW(ScatterTuples)        \
  ROW(ScatterElements)      \
  ROW(IntegerProduct)       \
  ROW(ArgReduce)            \
  ROW(TopK)                 \
  ROW(Histogram)            \
  ROW(Quantize)             \
  ROW(Dequantize)           \
  ROW(QuantizedConstant)    \
  ROW(DynamicQuantize)      \
  ROW(DynamicSteps)         \
  ROW(Random)               \
  ROW(Sample)               \
  ROW(Reduce)               \
  ROW(Cumulative)           \
  ROW(Softmax)              \
  ROW(Norm)                 \
  ROW(NonZero)              \
  ROW(SuppressNonMaxima)    \
  ROW(UniqueRows)           \
  ROW(Unfilled)             \
  ROW(MapText)              \
  ROW(SplitText)            \
  ROW(TakePieces)           \
  ROW(Lookup)               \
  ROW(CountRepeats)         \
  ROW(SparseProduct)        \
  ROW(TreeEnsemble)         \
  ROW(Reshape)              \
  ROW(Transpose)            \
  ROW(Slice)                \
  ROW(Broadcast)            \
  ROW(Bitcast)              \
  ROW(GradientRequest)

#define RLX_DECLARE(Primitive) struct Primitive;
RLX_PRIMITIVES(RLX_DECLARE)
#undef RLX_DECLARE

template <typename... Primitive>
struct PrimitiveList {
  template <typename Wanted>
  static constexpr bool kHas = (std::is_same_v<Wanted, Primitive> || ...);
};

/// Calls `visitor(primitive)`, which must compile for every primitive. It needs none of their
/// definitions.
template <typename Visitor>
auto visitPrimitive(const Op& op, const Visitor& visitor) {
#define RLX_CALL(Primitive) \
  +[](const Op& visited, const Visitor& called) { return called(*visited.as<Primitive>()); },
  static constexpr std::array kCalls = {RLX_PRIMITIVES(RLX_CALL)};
#undef RLX_CALL
  return kCalls[op.row()](op, visitor);
}

}  // namespace rlx::compiler
