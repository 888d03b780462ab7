// The operations whose places are data. Reads are clamped, and a write that doesn't fit is dropped.

#include "compiler/ir/ops/indexing.h"

#include <algorithm>

#include "compiler/compose/elements.h"
#include "compiler/compose/scatter.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/stablehlo/operations/scalar_regions.h"
#include "compiler/stablehlo/operations/shape.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

Values startsFrom(const Call& call, size_t first) {
  call.requireOperands(first + call.operand(0).rank());
  Values starts;
  for (size_t index = first; index < call.operandCount(); ++index)
    starts.push_back(call.real(index));
  return starts;
}

Array importDynamicSlice(const Call& call, Builder& b) {
  const Values starts = startsFrom(call, 1);
  const Shape shape = shapeOf(call.integers("slice_sizes", call.operand(0).rank(), -1, 0));
  return eachPart(call.operand(0), [&](Value x) { return dynamicSlice(b, x, starts, shape); });
}

Array importDynamicUpdateSlice(const Call& call, Builder& b) {
  const Values starts = startsFrom(call, 2);
  return eachPart(call.operand(0), call.operand(1),
                  [&](Value x, Value update) { return dynamicUpdateSlice(b, x, update, starts); });
}

/// Indices as [positions..., coordinates].
struct IndexVectors {
  IndexVectors(const Call& call, Builder& b, Value given, std::string_view batchAttribute) {
    if (!isInteger(given.element())) fail("indices must be integers, not {}", given.type().text());
    const int64_t vectorAxis = call.integer("index_vector_dim", 0);
    if (vectorAxis < 0 || vectorAxis > given.rank()) fail("its index_vector_dim is out of range");
    const auto axis = static_cast<int>(vectorAxis);
    tensor = axis == given.rank() ? unsqueeze(b, given, -1) : moveAxis(b, given, axis, -1);
    batchAxes = call.axes(batchAttribute, given.rank());
    for (int& batchAxis : batchAxes) {
      if (batchAxis == axis) fail("its index_vector_dim is a batching axis too");
      if (batchAxis > axis) --batchAxis;
    }
  }

  Shape positions() const { return {tensor.shape().begin(), tensor.shape().end() - 1}; }
  Value coordinate(Builder& b, size_t entry) const {
    return squeeze(b, sliceAxis(b, tensor, -1, static_cast<int64_t>(entry), 1), -1);
  }

  Value tensor;
  std::vector<int> batchAxes;
};

class Gatherer {
 public:
  Gatherer(const Call& call, Builder& b)
      : b_(b),
        shape_(call.operand(0).shape()),
        rank_(call.operand(0).rank()),
        indices_(call, b, call.real(1), "start_indices_batching_dims"),
        indexed_(call.axes("start_index_map", rank_)),
        batch_(call.axes("operand_batching_dims", rank_)),
        offsets_(otherAxes(rank_, batch_, call.axes("collapsed_slice_dims", rank_))),
        sizes_(call.operandCount() > 2 ? call.extents(2, rank_)
                                       : shapeOf(call.integers("slice_sizes", rank_, -1, 0))) {
    const int resultRank = indices_.tensor.rank() - 1 + static_cast<int>(offsets_.size());
    const std::vector<int> offsetPlaces = call.axes("offset_dims", resultRank);
    if (offsetPlaces.size() != offsets_.size() || batch_.size() != indices_.batchAxes.size()) {
      fail("its lists of dimension numbers don't agree in length");
    }
    resultOrder_ = inverse(joined(otherAxes(resultRank, offsetPlaces), offsetPlaces));
    requireFit();
  }

  Value apply(Value x) const {
    const Shape positions = indices_.positions();
    Shape shape = positions;
    for (const int axis : offsets_) shape.push_back(sizes_[axis]);
    const Value blocks = product(positions) == 1 && batch_.empty() ? oneBlock(x) : manyBlocks(x);
    return permuted(b_, reshape(b_, blocks, shape), resultOrder_);
  }

 private:
  void requireFit() const {
    otherAxes(rank_, batch_, indexed_);  // Which refuses an axis that is both.
    b_.require(isEqual(indices_.tensor.dim(-1), std::ssize(indexed_)),
               "the indices have {} coordinates, but start_index_map lists {}",
               {indices_.tensor.dim(-1), std::ssize(indexed_)});
    for (const int axis : otherAxes(rank_, batch_)) {
      b_.require(isAtMost(sizes_[axis], shape_[axis]),
                 "a slice of {} doesn't fit axis {}, whose extent is {}",
                 {sizes_[axis], axis, shape_[axis]});
    }
    for (const int axis : otherAxes(rank_, batch_, offsets_)) {
      b_.require(isEqual(sizes_[axis], 1), "the collapsed axis {} has a slice of {}",
                 {axis, sizes_[axis]});
    }
  }

  Value oneBlock(Value x) const {
    Values starts(rank_);
    const Value vector = reshape(b_, indices_.tensor, {std::ssize(indexed_)});
    for (size_t entry = 0; entry < indexed_.size(); ++entry) {
      starts[indexed_[entry]] = elementAt(b_, vector, static_cast<int64_t>(entry));
    }
    return dynamicSlice(b_, x, starts, sizes_);
  }

  /// The elements of [positions..., the slice's axes in order...], in some shape.
  Value manyBlocks(Value x) const {
    // A slice that takes a whole axis starts at 0, whatever its index says.
    std::vector<int> moving = indexed_;
    std::erase_if(moving, [&](int axis) { return sizes_[axis] == shape_[axis]; });
    const std::vector<int> rest = otherAxes(rank_, batch_, moving);
    for (const int axis : rest) x = sliceAxis(b_, x, axis, 0, sizes_[axis]);
    const Permutation batchFirst =
        joined(indices_.batchAxes, otherAxes(indices_.tensor.rank() - 1, indices_.batchAxes));
    const Shape positions = permute(indices_.positions(), batchFirst);
    const auto batchRank = static_cast<int>(batch_.size());
    const Dim batch = product(std::span(positions).first(batchRank));
    const Dim count = product(std::span(positions).subspan(batchRank));

    // A slice's extent along an indexed axis becomes more positions.
    Shape grid = {batch, count};
    for (const int axis : moving) grid.push_back(sizes_[axis]);
    Values coordinates;
    for (const int axis : moving) {
      const size_t entry = std::ranges::find(indexed_, axis) - indexed_.begin();
      const Value given = permuted(b_, indices_.coordinate(b_, entry), batchFirst);
      Shape alone(grid.size(), 1);
      std::copy_n(grid.begin(), 2, alone.begin());
      Value places = reshape(b_, clampedStarts(b_, given, shape_[axis], sizes_[axis]), alone);
      places =
          add(b_, places,
              countAlong(b_, grid, 2 + static_cast<int>(coordinates.size()), ElementType::Int64));
      coordinates.push_back(reshape(b_, places, {batch, product(std::span(grid).subspan(1)), 1}));
    }

    // What is picked is [batch, positions, the indexed axes, the rest].
    std::vector<int> sliceAxes = joined(moving, rest);
    const Value source = permuted(b_, x, joined(batch_, sliceAxes));
    Value picked;
    if (batch_.empty() && moving.size() == 1) {
      const int axis = moving.front();
      const Value places = reshape(b_, coordinates.front(), {coordinates.front().count()});
      picked = permuted(b_, gather(b_, x, places, axis), sliceAxes);
    } else {
      for (int axis = 0; axis < batchRank; ++axis) {
        b_.require(isEqual(source.dim(axis), positions[axis]), "the batch extents {} and {} differ",
                   {source.dim(axis), positions[axis]});
      }
      Shape merged(source.shape().begin() + batchRank, source.shape().end());
      merged.insert(merged.begin(), batch);
      picked = reshape(b_, source, merged);
      merged.insert(merged.begin() + 1, count);
      picked = moving.empty() ? broadcastTo(b_, unsqueeze(b_, picked, 1), merged)
                              : gatherTuples(b_, picked, concat(b_, coordinates, -1), 1);
    }

    std::erase_if(sliceAxes, [&](int axis) { return sizes_[axis] == 1; });
    Shape shape = positions;
    for (const int axis : sliceAxes) shape.push_back(sizes_[axis]);
    const auto positionRank = static_cast<int>(positions.size());
    Permutation ascending = axisRange(positionRank, static_cast<int>(shape.size()));
    std::ranges::sort(ascending, {}, [&](int place) { return sliceAxes[place - positionRank]; });
    return permuted(b_, reshape(b_, picked, shape), joined(inverse(batchFirst), ascending));
  }

  Builder& b_;
  Shape shape_;
  int rank_;
  IndexVectors indices_;
  // Axes of the operand.
  std::vector<int> indexed_;
  std::vector<int> batch_;
  std::vector<int> offsets_;  ///< Those that the result keeps.
  Shape sizes_;
  Permutation resultOrder_;
};

Array importGather(const Call& call, Builder& b) {
  const Gatherer gatherer(call, b);
  return eachPart(call.operand(0), [&](Value x) { return gatherer.apply(x); });
}

Arrays importScatter(const Call& call, Builder& b) {
  const Arrays& operands = call.operands();
  const auto count = std::ssize(operands) / 2;
  if (operands.size() % 2 == 0) fail("it takes tensors, indices, and updates for each tensor");
  const Body body = call.body();
  Arrays arrays =
      promoted(b, withOneShape(b, Arrays(operands.begin(), operands.begin() + count)), body);
  const Values targets = partsOf(arrays);
  const Values updates =
      partsOf(promoted(b, withOneShape(b, Arrays(operands.end() - count, operands.end())), body));
  if (updates.front().count() == 0 || targets.front().count() == 0) return arrays;

  const IndexVectors indices(call, b, call.real(count), "scatter_indices_batching_dims");
  const int rank = targets.front().rank();
  const ScatterAxes axes{.indexed = call.axes("scatter_dims_to_operand_dims", rank),
                         .targetBatch = call.axes("input_batching_dims", rank),
                         .indexBatch = indices.batchAxes,
                         .inserted = call.axes("inserted_window_dims", rank),
                         .updateWindow = call.axes("update_window_dims", updates.front().rank())};
  const Combiner combiner = combinerOf(b, body, arrays);
  const Value places = asIndices(b, indices.tensor);
  return fromParts(scatterSlices(b, combiner, targets, places, updates, axes, false), arrays);
}

}  // namespace

OperationTable indexingOperations() {
  return {
      {"stablehlo.dynamic_gather", importGather},
      {"stablehlo.dynamic_slice", importDynamicSlice},
      {"stablehlo.dynamic_update_slice", importDynamicUpdateSlice},
      {"stablehlo.gather", importGather},
      {"stablehlo.scatter", importScatter},
  };
}

}  // namespace rlx::compiler::stablehlo
