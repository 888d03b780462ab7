// A Concat that only feeds elementwise work is never made: that work is done piece by piece, each
// straight from the parts. So a stencil that is written with `roll` makes one pass over memory.
#pragma once

#include <unordered_set>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/tensor.h"

namespace rlx::compiler::codegen {

/// The results of the region's Concats that are not made.
std::unordered_set<uint32_t> findDissolved(const Region& region);

struct Piece {
  Extents starts;
  Extents extents;
};

/// Boxes that cover a constant shape, none of which crosses a seam of the Concats that give
/// `joined`.
std::vector<Piece> piecesOf(const Shape& shape, const Values& joined);

}  // namespace rlx::compiler::codegen
