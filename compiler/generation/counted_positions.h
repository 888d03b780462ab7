#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Whether a decoder's step turns the length of its cache, which counts the padding, into floats
/// that reach its results: by a table of positions, say, or by angles. Comparing positions, as a
/// mask does, is harmless.
bool usesLengthAsPosition(const Region& step, Dim length);

}  // namespace rlx::compiler
