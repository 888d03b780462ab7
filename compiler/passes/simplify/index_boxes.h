// Tables of indices that spell out a block, as exporters write them for a slice or its update.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

struct IndexBox {
  Values starts;  ///< Scalars, one for each coordinate.
  Shape shape;
};

/// The box whose every position the table lists, in row-major order, with `depth` coordinates for
/// each. A coordinate's start may be a run-time value that was added to a constant table.
std::optional<IndexBox> boxOf(Builder& b, Value table, int64_t depth);

}  // namespace rlx::compiler
