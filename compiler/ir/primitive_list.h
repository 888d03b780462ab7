// Every primitive. Lowering and differentiation make a table over this list, so the build fails for
// one that lacks a lowering, or of whose gradient nothing is said.
#pragma once

#include <cstddef>
#include <type_traits>

namespace rlx::compiler {

template <typename... Primitive>
struct PrimitiveList {
  static constexpr size_t kCount = sizeof...(Primitive);

  /// `kCount` for one that isn't listed.
  template <typename Wanted>
  static constexpr size_t indexOf() {
    size_t index = 0;
    static_cast<void>(((!std::is_same_v<Wanted, Primitive> && ++index > 0) && ...));
    return index;
  }

  template <typename Wanted>
  static constexpr bool kHas = (std::is_same_v<Wanted, Primitive> || ...);
};

// Each is defined in ops/, but for the last, which lives only while gradients are taken.
struct Factorize;
struct TriangularSolve;
struct Fourier;
struct Concat;
struct Pad;
struct UpdateSlice;
struct Attention;
struct BlockedConstant;
struct GatherColumns;
struct Constant;
struct DimValues;
struct ReadDims;
struct Check;
struct Iota;
struct Case;
struct Loop;
struct MatMul;
struct Conv;
struct Pool;
struct Elementwise;
struct Fused;
struct CustomCall;
struct Launch;
struct Hook;
struct Infeed;
struct Outfeed;
struct Gather;
struct GatherTuples;
struct GatherElements;
struct ScatterTuples;
struct ScatterElements;
struct IntegerProduct;
struct ArgReduce;
struct TopK;
struct Histogram;
struct Quantize;
struct Dequantize;
struct QuantizedConstant;
struct DynamicQuantize;
struct DynamicSteps;
struct Random;
struct Sample;
struct Reduce;
struct Cumulative;
struct Softmax;
struct Norm;
struct NonZero;
struct SuppressNonMaxima;
struct UniqueRows;
struct Unfilled;
struct TreeEnsemble;
struct Reshape;
struct Transpose;
struct Slice;
struct Broadcast;
struct Bitcast;
struct GradientRequest;

using Primitives =
    PrimitiveList<Factorize, TriangularSolve, Fourier, Concat, Pad, UpdateSlice, Attention,
                  BlockedConstant, GatherColumns, Constant, DimValues, ReadDims, Check, Iota, Case,
                  Loop, MatMul, Conv, Pool, Elementwise, Fused, CustomCall, Launch, Hook, Infeed,
                  Outfeed, Gather, GatherTuples, GatherElements, ScatterTuples, ScatterElements,
                  IntegerProduct, ArgReduce, TopK, Histogram, Quantize, Dequantize,
                  QuantizedConstant, DynamicQuantize, DynamicSteps, Random, Sample, Reduce,
                  Cumulative, Softmax, Norm, NonZero, SuppressNonMaxima, UniqueRows, Unfilled,
                  TreeEnsemble, Reshape, Transpose, Slice, Broadcast, Bitcast, GradientRequest>;

}  // namespace rlx::compiler
