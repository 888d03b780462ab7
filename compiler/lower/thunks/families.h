// How each primitive becomes thunks, with a file for each family.
#pragma once

#include "compiler/ir/primitive_list.h"
#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// These have no lowering, because differentiation or a required pass leaves none of them.
using ExpandedPrimitives = PrimitiveList<Quantize, Dequantize, QuantizedConstant, DynamicQuantize,
                                         DynamicSteps, CachePart, GradientRequest>;

// algebra.cc
void lowerPrimitive(const Node& node, const Factorize& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const TriangularSolve& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Fourier& op, Lowering& lowering);

// attention.cc
void lowerPrimitive(const Node& node, const Attention& op, Lowering& lowering);

// basic.cc
void lowerPrimitive(const Node& node, const Constant& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Reshape& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Transpose& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Slice& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Broadcast& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Bitcast& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Concat& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Pad& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const UpdateSlice& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const DimValues& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const ReadDims& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Check& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Unfilled& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Iota& op, Lowering& lowering);

// blocked.cc
void lowerPrimitive(const Node& node, const BlockedConstant& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const GatherColumns& op, Lowering& lowering);

// cache.cc
void lowerPrimitive(const Node& node, const OpenCache& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const CloseCache& op, Lowering& lowering);

// control.cc
void lowerPrimitive(const Node& node, const Case& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Group& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Loop& op, Lowering& lowering);

// chain.cc
void lowerPrimitive(const Node& node, const ConvChain& op, Lowering& lowering);

// dense.cc
void lowerPrimitive(const Node& node, const MatMul& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Conv& conv, Lowering& lowering);
void lowerPrimitive(const Node& node, const Pool& pool, Lowering& lowering);

// dynamic_slices.cc
void lowerPrimitive(const Node& node, const DynamicSlice& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const DynamicUpdateSlice& op, Lowering& lowering);

// elementwise.cc
void lowerPrimitive(const Node& node, const Elementwise& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Fused& op, Lowering& lowering);

// host.cc
void lowerPrimitive(const Node& node, const CustomCall& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Launch& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Hook& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Infeed& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Outfeed& op, Lowering& lowering);

// indexing.cc
void lowerPrimitive(const Node& node, const Gather& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const GatherTuples& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const GatherElements& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const ScatterTuples& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const ScatterElements& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const NonZero& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const SuppressNonMaxima& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const UniqueRows& op, Lowering& lowering);

// ordering.cc
void lowerPrimitive(const Node& node, const ArgReduce& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const TopK& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Histogram& op, Lowering& lowering);

// quantized.cc
void lowerPrimitive(const Node& node, const IntegerProduct& op, Lowering& lowering);

// random.cc
void lowerPrimitive(const Node& node, const Random& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Sample& op, Lowering& lowering);

// reduction.cc
void lowerPrimitive(const Node& node, const Reduce& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Norm& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Softmax& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Cumulative& op, Lowering& lowering);

// tabular.cc
void lowerPrimitive(const Node& node, const MapText& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const SplitText& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const TakePieces& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const Lookup& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const CountRepeats& op, Lowering& lowering);
void lowerPrimitive(const Node& node, const SparseProduct& op, Lowering& lowering);

// trees.cc
void lowerPrimitive(const Node& node, const TreeEnsemble& op, Lowering& lowering);

}  // namespace rlx::compiler
