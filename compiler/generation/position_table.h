#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace rlx::compiler {

struct PositionTable {
  int64_t positions;
  std::shared_ptr<const Origin> origin;
};

/// The shortest constant table that the region looks up by position: by `positions`, or by a count
/// from 0, either with a constant added or not.
std::optional<PositionTable> findPositionTable(const Region& region, Value positions);

}  // namespace rlx::compiler
