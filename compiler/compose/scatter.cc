#include "compiler/compose/scatter.h"

#include <algorithm>

#include "compiler/compose/elements.h"
#include "compiler/compose/reduce.h"
#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Values scatterInOrder(Builder& b, const Combiner& combiner, const Values& targets,
                      const RowUpdates& blocks) {
  LoopInputs inputs{.maxTrips = blocks.rows.dim(0), .carries = targets, .scanned = blocks.updates};
  inputs.scanned.push_back(blocks.rows);
  return buildLoop(b, inputs, [&](Value /*trip*/, const Values& carries, const Values& block) {
    const Value rows = block.back();
    Values old;
    for (const Value carry : carries) old.push_back(gather(b, carry, rows, 0));
    Values next = combiner.apply(old, {block.begin(), block.end() - 1});
    for (size_t index = 0; index < next.size(); ++index) {
      next[index] = scatterTuples(b, carries[index], unsqueeze(b, rows, 1), next[index],
                                  ScatterMode::Replace);
    }
    return next;
  });
}

/// A plain combiner need have no `apply`.
Values combine(Builder& b, const Combiner& combiner, const Values& old, Values updates) {
  if (combiner.plain.empty()) return combiner.apply(old, updates);
  for (size_t index = 0; index < updates.size(); ++index) {
    Function function = Function::Add;
    switch (combiner.plain[index]) {
      case ScatterMode::Replace: continue;
      case ScatterMode::Add: break;
      case ScatterMode::Multiply: function = Function::Multiply; break;
      case ScatterMode::Min: function = Function::Min; break;
      case ScatterMode::Max: function = Function::Max; break;
    }
    const ElementType element = old[index].element();
    const ElementType number = element == ElementType::Bool ? ElementType::Uint8 : element;
    const Values operands = {cast(b, old[index], number), cast(b, updates[index], number)};
    updates[index] = cast(b, applyFunction(b, function, operands), element);
  }
  return updates;
}

/// Whether `neutralize` can do its work, and may be cheaper than a copy of the targets.
bool isWorthNeutralizing(const Combiner& combiner, const Values& targets,
                         const RowUpdates& blocks) {
  const auto lacksInfinity = [](Value x) {
    return isFloat(x.element()) && elementSize(x.element()) == 1;
  };
  const Dim rows = targets.front().dim(0);
  return !combiner.plain.empty() && std::ranges::none_of(targets, lacksInfinity) &&
         isLess(0, blocks.rows.count()) == 1 && isLess(0, rows) == 1 &&
         isLess(blocks.rows.count(), rows) != 0;
}

/// Turns each dropped update into one that changes nothing. One that replaces repeats the last
/// update that is kept, or if there is none, what its row already holds.
void neutralize(Builder& b, const Combiner& combiner, const Values& targets, RowUpdates& blocks) {
  const Dim count = blocks.rows.count();
  const Value isKept = broadcastTo(b, blocks.isKept, blocks.rows.shape());
  const Value flags = reshape(b, isKept, {count, 1});
  const Value last = reshape(
      b, b.add(ArgReduce{.axis = 0, .lastIndex = true}, {cast(b, flags, ElementType::Int32)}), {1});
  const bool replaces = std::ranges::count(combiner.plain, ScatterMode::Replace) > 0;
  Value row = dimVector(b, {0});
  if (replaces) row = maximum(b, row, gather(b, reshape(b, blocks.rows, {count}), last, 0));
  blocks.rows = where(b, isKept, blocks.rows, row);
  for (size_t index = 0; index < targets.size(); ++index) {
    Value& update = blocks.updates[index];
    const ScatterMode mode = combiner.plain[index];
    const double identity =
        mode == ScatterMode::Add ? -0.0 : identityOf(reductionOf(mode), update.element());
    const Value filler =
        mode != ScatterMode::Replace
            ? scalarLike(b, identity, update)
            : where(b, gather(b, flags, last, 0), gather(b, flatten(b, update, 2), last, 0),
                    gather(b, targets[index], row, 0));
    update = where(b, unsqueeze(b, isKept, 2), update, filler);
  }
  blocks.isKept = {};
}

bool isAllTrue(Value flags) {
  const Tensor* known = constantOf(flags);
  return known != nullptr && std::ranges::count(known->withoutRepeats().integers(), 0) == 0;
}

bool contains(const std::vector<int>& axes, int axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

/// Relates the axes of the targets, the indices and the updates, as XLA's dimension numbers do.
class ScatterGeometry {
 public:
  ScatterGeometry(Builder& b, const ScatterAxes& axes, Value x, Value indices, Value update)
      : b_(b),
        shape_(x.shape()),
        indices_(indices),
        window_(x.rank(), 1),
        indexed_(axes.indexed),
        batchAxes_(axes.targetBatch),
        indexBatchAxes_(axes.indexBatch) {
    b.require(isEqual(indices.dim(-1), std::ssize(indexed_)),
              "the indices have {} coordinates, but scatter_dims_to_operand_dims lists {}",
              {indices.dim(-1), std::ssize(indexed_)});
    matchBatchAxes(axes.inserted);
    matchUpdate(update, axes.updateWindow, axes.inserted);
    rowAxes_ = x.rank();
    while (rowAxes_ > 0 && isCoveredWhole(rowAxes_ - 1)) --rowAxes_;
  }

  Value asRows(Value target) const { return flatten(b_, target, rowAxes_); }

  Value asBlocks(Value update) const {
    const std::span<const Dim> window = window_;
    return reshape(
        b_, transpose(b_, update, updateOrder_),
        {blockCount(), product(window.first(rowAxes_)), product(window.subspan(rowAxes_))});
  }

  /// Leaves the updates out.
  RowUpdates locate(bool clips) const {
    Term first(b_, broadcastTo(b_, dimScalar(b_, 0), {blockCount(), 1}));
    Term offsets(b_, dimVector(b_, {0}));
    Value isKept;
    for (int axis = 0; axis < rowAxes_; ++axis) {
      Term start = startAlong(axis);
      if (contains(indexed_, axis)) {
        const Term moved = clamped(start, 0, start.likeDim(shape_[axis] - window_[axis]));
        const Term fits = equals(moved, start) & (start >= 0);
        if (!clips) isKept = isKept ? fits & isKept : fits;
        start = moved;
      }
      const Term extent = first.likeDim(shape_[axis]);
      first = first * extent + start;
      const Dim count = offsets.value().count();
      offsets = (offsets.reshaped({count, 1}) * extent + iota(b_, window_[axis]))
                    .reshaped({count * window_[axis]});
    }
    return {.rows = first + offsets, .isKept = isKept};
  }

  /// Whether there is one block, and the targets surely have room for it.
  bool isOneBlock() const {
    const auto fits = [](Dim size, Dim extent) { return isAtMost(size, extent) == 1; };
    return blockCount() == 1 && indices_.count().isConstant() &&
           std::ranges::equal(window_, shape_, fits);
  }

  /// Updates that block in place, where `locate` would have the targets copied.
  Values updateOneBlock(const Combiner& combiner, Values targets, Values updates,
                        bool clips) const {
    Values starts(shape_.size());
    Term fits(b_, scalar(b_, 1, ElementType::Bool));
    for (size_t entry = 0; entry < indexed_.size(); ++entry) {
      const int axis = indexed_[entry];
      const Term start(b_, elementAt(b_, indices_, static_cast<int64_t>(entry)));
      starts[axis] = start;
      if (!clips)
        fits = fits & (start >= 0) & (start <= start.likeDim(shape_[axis] - window_[axis]));
    }
    Values old;
    for (size_t index = 0; index < targets.size(); ++index) {
      TypeRule::requireElement(updates[index], targets[index].element());
      old.push_back(dynamicSlice(b_, targets[index], starts, window_));
      updates[index] = reshape(b_, updates[index], window_);
    }
    const Values combined = combine(b_, combiner, old, updates);
    for (size_t index = 0; index < targets.size(); ++index) {
      const Value block = where(b_, fits, combined[index], old[index]);
      targets[index] = dynamicUpdateSlice(b_, targets[index], block, starts);
    }
    return targets;
  }

 private:
  Shape blockShape() const { return {indices_.shape().begin(), indices_.shape().end() - 1}; }
  Dim blockCount() const { return product(blockShape()); }

  bool isCoveredWhole(int axis) const {
    return window_[axis] == shape_[axis] && !contains(indexed_, axis);
  }

  void matchBatchAxes(const std::vector<int>& inserted) const {
    if (batchAxes_.size() != indexBatchAxes_.size()) {
      fail("operand_batching_dims and scatter_indices_batching_dims differ in length");
    }
    for (size_t entry = 0; entry < batchAxes_.size(); ++entry) {
      const int axis = batchAxes_[entry];
      if (contains(indexed_, axis) || contains(inserted, axis)) {
        fail("axis {} is a batch axis, so it can't be indexed or inserted too", axis);
      }
      const Dim other = indices_.dim(indexBatchAxes_[entry]);
      b_.require(isEqual(shape_[axis], other), "the batch extents {} and {} differ",
                 {shape_[axis], other});
    }
  }

  void matchUpdate(Value update, const std::vector<int>& windowAxes,
                   const std::vector<int>& inserted) {
    if (!std::ranges::is_sorted(windowAxes)) fail("update_window_dims must ascend");
    if (windowAxes.size() + inserted.size() + batchAxes_.size() != shape_.size()) {
      fail(
          "update_window_dims, inserted_window_dims and operand_batching_dims must together have "
          "an entry for each of the {} axes",
          shape_.size());
    }
    for (int axis = 0; axis < update.rank(); ++axis) {
      if (!contains(windowAxes, axis)) updateOrder_.push_back(axis);
    }
    if (std::ssize(updateOrder_) != indices_.rank() - 1) {
      fail(
          "beside their windows the updates have {} axes, but the indices have {} before their "
          "last",
          updateOrder_.size(), indices_.rank() - 1);
    }
    for (int axis = 0; axis < indices_.rank() - 1; ++axis) {
      const Dim count = update.dim(updateOrder_[axis]);
      b_.require(isEqual(count, indices_.dim(axis)), "there are {} updates for {} indices",
                 {count, indices_.dim(axis)});
    }
    updateOrder_.insert(updateOrder_.end(), windowAxes.begin(), windowAxes.end());
    auto next = windowAxes.begin();
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      const bool isInserted = contains(inserted, axis);
      if (contains(batchAxes_, axis) || (isInserted && contains(indexed_, axis))) continue;
      if (!isInserted) window_[axis] = update.dim(*next++);
      b_.require(isAtMost(window_[axis], shape_[axis]),
                 "a window of {} doesn't fit axis {}, whose extent is {}",
                 {window_[axis], axis, shape_[axis]});
    }
  }

  /// Broadcasts to [blocks, 1].
  Term startAlong(int axis) const {
    Value start;
    if (const auto found = std::ranges::find(indexed_, axis); found != indexed_.end()) {
      start = sliceAxis(b_, indices_, -1, found - indexed_.begin(), 1);
    } else if (contains(batchAxes_, axis)) {
      Shape shape(indices_.rank() - 1, 1);
      shape[indexBatchAxes_[std::ranges::find(batchAxes_, axis) - batchAxes_.begin()]] =
          shape_[axis];
      start = broadcastTo(b_, reshape(b_, iota(b_, shape_[axis]), shape), blockShape());
    } else {
      return {b_, dimScalar(b_, 0)};
    }
    return {b_, reshape(b_, start, {blockCount(), 1})};
  }

  Builder& b_;
  Shape shape_;
  Value indices_;
  Shape window_;  ///< Along each axis of the targets.
  std::vector<int> indexed_;
  std::vector<int> batchAxes_;
  std::vector<int> indexBatchAxes_;
  Permutation updateOrder_;  ///< Puts an update's window axes last.
  int rowAxes_ = 0;          ///< The axes after these are covered whole, and move as one row.
};

}  // namespace

Values scatterRows(Builder& b, const Combiner& combiner, Values targets, RowUpdates blocks) {
  const Dim rowCount = targets.front().dim(0);
  if (isAllTrue(blocks.isKept)) blocks.isKept = {};
  if (blocks.isKept && isWorthNeutralizing(combiner, targets, blocks))
    neutralize(b, combiner, targets, blocks);
  if (blocks.isKept) {
    // What is dropped goes to a spare row, so that no size depends on the indices.
    blocks.rows = where(b, blocks.isKept, blocks.rows, dimScalar(b, rowCount));
    for (Value& target : targets) target = pad(b, target, scalarLike(b, 1, target), {0, 0}, {1, 0});
  }
  if (combiner.plain.empty()) targets = scatterInOrder(b, combiner, targets, blocks);
  for (size_t index = 0; index < combiner.plain.size(); ++index) {
    targets[index] = scatterTuples(b, targets[index], unsqueeze(b, blocks.rows, 2),
                                   blocks.updates[index], combiner.plain[index]);
  }
  return sliceEach(b, targets, 0, 0, rowCount);
}

Values scatterSlices(Builder& b, const Combiner& combiner, Values targets, Value indices,
                     const Values& updates, const ScatterAxes& axes, bool clips) {
  const Shape shape = targets.front().shape();
  const ScatterGeometry geometry(b, axes, targets.front(), indices, updates.front());
  if (geometry.isOneBlock()) return geometry.updateOneBlock(combiner, targets, updates, clips);
  RowUpdates blocks = geometry.locate(clips);
  for (size_t index = 0; index < targets.size(); ++index) {
    TypeRule::requireElement(updates[index], targets[index].element());
    targets[index] = geometry.asRows(targets[index]);
    blocks.updates.push_back(geometry.asBlocks(updates[index]));
  }
  targets = scatterRows(b, combiner, targets, blocks);
  for (Value& target : targets) target = reshape(b, target, shape);
  return targets;
}

}  // namespace rlx::compiler
