// The rules that pass a gradient back through one node, a family to a file.
#pragma once

#include "compiler/gradients/sums.h"
#include "compiler/ir/primitive_list.h"
#include "compiler/ir/rewriter.h"

namespace rlx::compiler::gradients {

/// One node of the old graph as a rule sees it. Values are those of the new graph, with floats in
/// their compute type.
class Step {
 public:
  Step(Rewriter& rewriter, const Activity& activity, Sums& sums, const Node& node)
      : rewriter_(rewriter), activity_(activity), sums_(sums), node_(node) {}

  Builder& builder() const { return rewriter_.builder(); }
  const Node& node() const { return node_; }

  /// Null where it is absent.
  Value operand(size_t index) const { return widenedValue(node_.operand(index)); }
  Value result(size_t index = 0) const { return widenedValue(node_.results[index]); }
  /// Of the loss, by that result.
  Value gradient(size_t index = 0) const { return sums_.of(node_.results[index]); }
  /// Whether the node has that result, and anything was passed back to it.
  bool hasGradient(size_t index) const {
    return index < node_.results.size() && sums_.find(node_.results[index]);
  }

  /// Whether that operand wants a gradient.
  bool needs(size_t index) const { return activity_.has(node_.operand(index)); }
  /// Adds to an operand's gradient.
  void pass(size_t index, Value gradient) { sums_.add(node_.operand(index), gradient); }
  /// As `pass`, for an old value that an operand is made from in the same region.
  void passOn(Value source, Value gradient) { sums_.add(source, gradient); }
  /// As `pass`, for an operand that the node broadcasts.
  void passSummed(size_t index, Value gradient);

  /// A rule that touches few elements updates the operand's sum itself. That is done in place, so
  /// a loop which reads one row a trip doesn't add a whole tensor a trip.
  Value sum(size_t index) const { return sums_.of(node_.operand(index)); }
  void setSum(size_t index, Value sum) { sums_.set(node_.operand(index), sum); }

 private:
  Value widenedValue(Value old) const;

  Rewriter& rewriter_;
  const Activity& activity_;
  Sums& sums_;
  const Node& node_;
};

// Every primitive is in one of these lists or has a rule below, but for Case and Loop in sweep.h.

/// No float result of theirs comes from a float operand, so no gradient reaches them.
using UnreachedPrimitives =
    PrimitiveList<Constant, DimValues, ReadDims, Check, Iota, Unfilled, Random, BlockedConstant,
                  QuantizedConstant, Infeed, Outfeed, Hook, ArgReduce, Histogram, Sample, NonZero,
                  SuppressNonMaxima, UniqueRows, MapText, SplitText, TakePieces, Lookup,
                  CountRepeats>;
/// These are made only after the part of the graph that is differentiated.
using LaterPrimitives =
    PrimitiveList<Fused, Group, Attention, IntegerProduct, GatherColumns, SparseProduct, OpenCache,
                  CloseCache, CachePart, ConvChain, GradientRequest>;
/// A gradient through one of these is an error.
using RefusedPrimitives = PrimitiveList<Bitcast, Quantize, Dequantize, DynamicQuantize,
                                        DynamicSteps, TreeEnsemble, CustomCall, Launch>;

// algebra.cc
void reversePrimitive(Step& step, const TriangularSolve& op);
void reversePrimitive(Step& step, const Fourier& op);

// dense.cc
void reversePrimitive(Step& step, const MatMul& op);
void reversePrimitive(Step& step, const Conv& op);
void reversePrimitive(Step& step, const Pool& op);

// elementwise.cc
void reversePrimitive(Step& step, const Elementwise& op);

// factorizations.cc
void reversePrimitive(Step& step, const Factorize& op);

// indexing.cc
void reversePrimitive(Step& step, const Gather& op);
void reversePrimitive(Step& step, const GatherTuples& op);
void reversePrimitive(Step& step, const GatherElements& op);
void reversePrimitive(Step& step, const TopK& op);
void reversePrimitive(Step& step, const ScatterTuples& op);
void reversePrimitive(Step& step, const ScatterElements& op);

// reduction.cc
void reversePrimitive(Step& step, const Reduce& op);
void reversePrimitive(Step& step, const Cumulative& op);
void reversePrimitive(Step& step, const Softmax& op);
void reversePrimitive(Step& step, const Norm& op);

// views.cc
void reversePrimitive(Step& step, const Reshape& op);
void reversePrimitive(Step& step, const Transpose& op);
void reversePrimitive(Step& step, const Broadcast& op);
void reversePrimitive(Step& step, const Slice& op);
void reversePrimitive(Step& step, const Concat& op);
void reversePrimitive(Step& step, const Pad& op);
void reversePrimitive(Step& step, const UpdateSlice& op);
void reversePrimitive(Step& step, const DynamicSlice& op);
void reversePrimitive(Step& step, const DynamicUpdateSlice& op);

[[noreturn]] void failWithoutRule(std::string_view name);

/// `base` with `updates` added at the places that `gather(base, indices, axis)` reads.
Value addAtIndices(Builder& b, Value base, Value indices, Value updates, int axis);

/// x where the condition holds, and 0 elsewhere.
Value onlyWhere(Builder& b, Value condition, Value x);
/// x, but 0 wherever `guard` is 0, even if x is infinite or NaN there.
Value unlessZero(Builder& b, Value guard, Value x);
Value isZero(Builder& b, Value x);
/// x with 1 in the place of each 0.
Value withoutZeros(Builder& b, Value x);
/// For each factor x of a product, the product of the others. `nonZeroProduct` leaves out the
/// factors that are 0, and `zeros` counts those.
Value productOfOthers(Builder& b, Value x, Value nonZeroProduct, Value zeros);

}  // namespace rlx::compiler::gradients
