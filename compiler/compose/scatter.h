// Scatters of slices, combined by any function.
#pragma once

#include "compiler/compose/combiner.h"

namespace rlx::compiler {

/// Blocks of updates, each of which goes to distinct rows of the targets.
struct RowUpdates {
  Value rows;      ///< int64[blocks, rows in a block]
  Values updates;  ///< For each target: [blocks, rows in a block, inner]
  /// Bool, broadcast against `rows`: whether an update counts. Null if all do.
  Value isKept;
};

/// Combines each of targets[rows, inner] with its updates, block by block.
Values scatterRows(Builder& b, const Combiner& combiner, Values targets, RowUpdates blocks);

/// XLA's dimension numbers, counted from the front.
struct ScatterAxes {
  std::vector<int> indexed;       ///< scatter_dims_to_operand_dims
  std::vector<int> targetBatch;   ///< operand_batching_dims
  std::vector<int> indexBatch;    ///< scatter_indices_batching_dims
  std::vector<int> inserted;      ///< inserted_window_dims
  std::vector<int> updateWindow;  ///< update_window_dims
};

/// The targets have one shape, and so have the updates. The last axis of the int64 indices lists
/// the coordinates. A slice that doesn't fit is dropped, or with `clips` moved until it does.
Values scatterSlices(Builder& b, const Combiner& combiner, Values targets, Value indices,
                     const Values& updates, const ScatterAxes& axes, bool clips);

}  // namespace rlx::compiler
