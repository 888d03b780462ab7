// The vector part of keyed_forest.h.
#pragma once

#include <cstdint>

#include "kernels/cpu/trees/keyed_forest.h"

namespace rlx::cpu {

/// Rows are swept in whole groups, so keys are read and votes written up to a multiple of this.
inline constexpr int64_t kSweptRows = 64;

/// votes[row] = the first vote of the leaf that the row reaches, unchecked. A column's keys lie at
/// keys + column * stride.
void sweepTree(Isa isa, const KeyedForest& forest, const KeyedTree& tree, const uint32_t* keys,
               int64_t stride, int64_t rows, uint32_t* votes);

}  // namespace rlx::cpu
