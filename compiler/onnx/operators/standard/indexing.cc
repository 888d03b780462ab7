// Operators that read, update or mask a tensor by position.
#include "compiler/ir/ops/indexing.h"

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

constexpr ElementType kIndex = ElementType::Int64;

/// Reshapes a vector so that it lies along `axis` of a tensor of `rank`.
Value alongAxis(Builder& b, Value vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.dim(0);
  return reshape(b, vector, shape);
}

/// A vector input with one entry for each position on an axis of `extent`, as int64.
Value vectorInput(const OnnxNode& node, Builder& b, size_t index, Dim extent) {
  const Value vector = node.input(index);
  if (vector.rank() != 1) fail("input {} must be a vector, not {}", index, vector.type().text());
  b.require(isEqual(vector.dim(0), extent), "input {} has {} entries for a batch of {}",
            {static_cast<int64_t>(index), vector.dim(0), extent});
  return reshape(b, cast(b, vector, kIndex), {extent});
}

/// Applies the node's updates and reduction. `scatter` takes (data, updates, mode).
template <typename Scatter>
Value reduceUpdates(const OnnxNode& node, Builder& b, const Scatter& scatter) {
  using enum ScatterMode;
  const Value x = node.input(0);
  const Value updates = node.input(2);
  if (node.opset() < 29 || node.word("reduction", "") != "mean") {
    return scatter(
        x, updates,
        node.choice<ScatterMode>(
            "reduction",
            {{"none", Replace}, {"add", Add}, {"mul", Multiply}, {"min", Min}, {"max", Max}}));
  }
  if (x.element() == ElementType::Bool) fail("booleans have no mean");
  TypeRule::requireElement(updates, x.element());
  const ElementType wide = isFloat(x.element()) ? ElementType::Float64 : computeTypeOf(x.element());
  const auto ones = [&](Value like) { return broadcastTo(b, scalar(b, 1, wide), like.shape()); };
  const Value counts = scatter(ones(x), ones(updates), Add);
  Value sums = scatter(cast(b, x, wide), cast(b, updates, wide), Add);
  // An integer mean is rounded down, where division truncates.
  if (!isFloat(wide)) sums = subtract(b, sums, applyFunction(b, Function::Modulo, {sums, counts}));
  return cast(b, divide(b, sums, counts), x.element());
}

Value importGather(const OnnxNode& node, Builder& b) {
  return gather(b, node.input(0), node.input(1), node.axis("axis", 0));
}

Value importGatherElements(const OnnxNode& node, Builder& b) {
  return gatherElements(b, node.input(0), node.input(1), node.axis("axis", 0));
}

Value importGatherNd(const OnnxNode& node, Builder& b) {
  const int64_t batchAxes = node.integer("batch_dims", 0);
  if (batchAxes < 0 || batchAxes > kMaxRank) fail("batch_dims can't be {}", batchAxes);
  return gatherTuples(b, node.input(0), node.input(1), static_cast<int>(batchAxes));
}

Value importScatterElements(const OnnxNode& node, Builder& b) {
  return reduceUpdates(node, b, [&](Value x, Value updates, ScatterMode mode) {
    return scatterElements(b, x, node.input(1), updates, node.axis("axis", 0), mode);
  });
}

Value importScatterNd(const OnnxNode& node, Builder& b) {
  return reduceUpdates(node, b, [&](Value x, Value updates, ScatterMode mode) {
    return scatterTuples(b, x, node.input(1), updates, mode);
  });
}

Value importTensorScatter(const OnnxNode& node, Builder& b) {
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int axis = node.axis("axis", -2);
  if (axis == 0) fail("the sequence axis can't be the batch axis");
  const Dim capacity = cache.dim(axis);
  const Dim length = update.dim(axis);
  b.require(isAtMost(length, capacity), "an update of length {} doesn't fit a cache of length {}",
            {length, capacity});

  Value positions = withRank(b, iota(b, length), axis + 1);
  if (node.hasInput(2)) {
    positions = add(b, positions, alongAxis(b, vectorInput(node, b, 2, cache.dim(0)), 0, axis + 1));
  }
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    positions = applyFunction(b, Function::Modulo, {positions, dimScalar(b, capacity)});
  }
  Shape shape(cache.shape().begin(), cache.shape().begin() + axis);
  shape.push_back(length);
  const Value indices = unsqueeze(b, broadcastTo(b, positions, shape), axis + 1);
  return scatterTuples(b, cache, indices, update, ScatterMode::Replace, axis);
}

Value importOneHot(const OnnxNode& node, Builder& b) {
  const int rank = node.input(0).rank() + 1;
  const int axis = node.axis("axis", -1, rank);
  const Dim depth = readDims(b, reshape(b, cast(b, node.input(1), kIndex), {})).front();
  b.require(isLess(0, depth), "the depth must be positive, not {}", {depth});
  const Dim classes = clamp(depth, 0, kMaxExtent);

  Value indices = cast(b, node.input(0), kIndex);
  // Before opset 11, a negative index is out of range like any other, and lights nothing.
  if (node.opset() >= 11) {
    const Value fromEnd = add(b, indices, dimScalar(b, classes));
    indices = where(b, less(b, indices, dimScalar(b, 0)), fromEnd, indices);
  }
  const Value isHot =
      equal(b, unsqueeze(b, indices, axis), alongAxis(b, iota(b, classes), axis, rank));
  const Value values = reshape(b, node.input(2), {2});
  return where(b, isHot, sliceAxis(b, values, 0, 1, 1), sliceAxis(b, values, 0, 0, 1));
}

/// The matrix of column - row.
Value diagonals(Builder& b, Dim rows, Dim columns) {
  return subtract(b, iota(b, columns), unsqueeze(b, iota(b, rows), 1));
}

Value importTrilu(const OnnxNode& node, Builder& b) {
  constexpr int64_t kFar = int64_t{1} << 41;  // Beyond every extent, and far from overflow.
  const Value x = node.input(0);
  if (x.rank() < 2) fail("the input must have rank 2 or more, not {}", x.type().text());
  const Value edge =
      node.hasInput(1) ? reshape(b, cast(b, node.input(1), kIndex), {}) : dimScalar(b, 0);
  // Rows and columns meet only in the comparison, so a device need not store a causal mask.
  const Value bounded = minimum(b, maximum(b, edge, dimScalar(b, -kFar)), dimScalar(b, kFar));
  const Value turn = add(b, unsqueeze(b, iota(b, x.dim(-2)), 1), bounded);
  const Value column = iota(b, x.dim(-1));
  const Value isCut = node.flag("upper", true) ? less(b, column, turn) : less(b, turn, column);
  return where(b, isCut, scalarLike(b, 0, x), x);
}

Value importEyeLike(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() != 2) fail("the input must have rank 2, not {}", x.type().text());
  const Value isOne =
      equal(b, diagonals(b, x.dim(0), x.dim(1)), dimScalar(b, node.integer("k", 0)));
  return cast(b, isOne, node.elementType("dtype", x.element()));
}

Value importReverseSequence(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int timeAxis = node.axis("time_axis", 0);
  const int batchAxis = node.axis("batch_axis", 1);
  if (timeAxis == batchAxis) fail("time_axis and batch_axis are both {}", timeAxis);
  const Value lengths =
      alongAxis(b, vectorInput(node, b, 1, x.dim(batchAxis)), batchAxis, x.rank());
  const Value times = alongAxis(b, iota(b, x.dim(timeAxis)), timeAxis, x.rank());
  const Value mirrored = subtract(b, subtract(b, lengths, dimScalar(b, 1)), times);
  const Value sources = where(b, less(b, times, lengths), mirrored, times);
  return gatherElements(b, x, broadcastTo(b, sources, x.shape()), timeAxis);
}

}  // namespace

OperatorTable indexingOperators() {
  return {
      {kOnnxDomain, "EyeLike", importEyeLike},
      {kOnnxDomain, "Gather", importGather},
      {kOnnxDomain, "GatherElements", importGatherElements},
      {kOnnxDomain, "GatherND", importGatherNd},
      {kOnnxDomain, "OneHot", importOneHot},
      {kOnnxDomain, "ReverseSequence", importReverseSequence},
      {kOnnxDomain, "Scatter", importScatterElements},
      {kOnnxDomain, "ScatterElements", importScatterElements},
      {kOnnxDomain, "ScatterND", importScatterNd},
      {kOnnxDomain, "TensorScatter", importTensorScatter},
      {kOnnxDomain, "Trilu", importTrilu},
  };
}

}  // namespace rlx::compiler
