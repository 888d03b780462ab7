#pragma once

#include "compiler/onnx/operators/rlx/regions/scalar_body.h"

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

}  // namespace rlx::compiler
