#pragma once

#include "compiler/ir/ops/dense.h"
#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// For a convolution whose constant weights are stored in panels. Null unless it slides along one
/// axis, and tiles are expected to repay the room that they take.
flatbuffers::Offset<fb::LineTiles> lineTilesTable(const Node& node, Lowering& lowering);

}  // namespace rlx::compiler
