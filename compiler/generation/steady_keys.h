#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Whether a decoder's keys or values, for several tokens that have no past, depend on one number
/// for the whole text: as with rotary angles that change beyond some length, or with one scale of
/// quantization for all tokens. Those made for a part of a prompt then don't serve the whole.
bool dependOnWholeText(Values caches);

}  // namespace rlx::compiler
