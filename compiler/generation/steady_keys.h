#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Whether the keys of a decoder's first layer, for several tokens that have no past, depend on one
/// number for the whole text, as with rotary angles that change beyond some length. Keys that were
/// made for a part of a prompt then don't serve the whole.
bool dependOnWholeLength(Value keys);

}  // namespace rlx::compiler
