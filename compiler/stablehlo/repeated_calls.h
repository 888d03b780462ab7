// Functions that each call the next one twice make exponentially many operations when inlined. So
// the calls of a function that is far larger inlined than the whole text become the trips of a
// loop, whose body holds the function once. A branch on the trip runs what stood between the calls.
#pragma once

#include <vector>

#include "compiler/stablehlo/importer.h"

namespace rlx::compiler::stablehlo {

/// The positions in `block` of the calls that should become a loop, or none.
std::vector<size_t> findRepeatedCalls(const CallGraph& calls, const Block& block);

/// Imports the operations from the first of those calls to the last.
void importAsLoop(Importer& importer, Frame& frame, const Block& block,
                  const std::vector<size_t>& positions);

}  // namespace rlx::compiler::stablehlo
