#pragma once

#include <functional>

#include "compiler/onnx/graph/item.h"

namespace rlx::compiler {

/// The results of the branch that `index`, a bool or int64 scalar, picks when clamped to the
/// branches. `branch` may be called more than once for each, or not at all.
///
/// A branch that is known to be taken is inlined. One that can't be typed fails only the runs that
/// enter it. Throws RankConflict where the branches' results don't agree.
Items buildItemCase(Builder& b, Value index, int64_t count,
                    const std::function<Items(int64_t)>& branch);

}  // namespace rlx::compiler
