// Blocks of a tensor that move by a constant step from trip to trip of a counted loop.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/compose/index_ranges.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_analysis.h"

namespace rlx::compiler {

/// The blocks that a DynamicSlice, a DynamicUpdateSlice or a Gather of one index visits. They don't
/// overlap, and none is clamped or wraps around.
struct TripBlocks {
  int axis = 0;
  Dim first;  ///< The start along that axis on the first trip.
  int64_t step = 0;
  Dim trips;
  Shape shape;
  /// Along the other axes: values of the old graph that are outer, or constants or Dims. Null is 0.
  Values starts;
  /// Of a Gather, which must fail unless this lies inside the axis.
  std::optional<Dim> checkedIndex;

  Dim size() const { return shape[axis]; }
  bool isReversed() const { return step < 0; }
  bool leavesGaps() const { return size() != step && size() != -step; }
  /// That of a block, without the axis where it is 1.
  Shape rowShape() const;

  // These take and give values of the new graph, outside the loop.

  /// The rows, in ascending order of their starts.
  Value read(Rewriter& rewriter, Value x) const;
  /// x with the blocks replaced by rows in that order. They must leave no gaps.
  Value write(Rewriter& rewriter, Value x, Value rows) const;
  /// The row that a trip so many before the first would have visited.
  Value readBefore(Rewriter& rewriter, Value x, int64_t tripsBefore) const;
};

/// `node` is one of the loop's body, and `ranges` knows the bounds of its trip number.
std::optional<TripBlocks> tripBlocksOf(const Node& node, const Node& loop, const LoopExit& exit,
                                       IndexRanges& ranges);

}  // namespace rlx::compiler
