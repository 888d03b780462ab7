// What lowering a loop needs to know of the shapes that change in it.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// If each trip only adds to the end of that carry's memory: the values of the body that extend it,
/// through branches and inner loops too. Each begins with the one before, so all can share a
/// buffer.
std::optional<Values> extensionsOf(const Node& loop, int carry);

/// For each stack of a loop that makes no trip: 0, and then the shape that a first row would have
/// had. An extent that only the body's data could give is 0.
std::vector<Shape> emptyStackShapes(const Node& loop);

}  // namespace rlx::compiler
