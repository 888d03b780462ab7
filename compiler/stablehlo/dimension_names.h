#pragma once

#include <vector>

#include "compiler/signature/signature_options.h"
#include "compiler/stablehlo/call_graph.h"

namespace rlx::compiler::stablehlo {

/// The shape of each of the entry's parameters. A `?` in a type has no name, but JAX's entry reads
/// it, passes it on as a named `jax.global_constant`, and asserts which others are equal to it.
/// Those get that name, and any other an empty one.
std::vector<std::vector<ShapeEntry>> declaredShapes(const CallGraph& calls);

}  // namespace rlx::compiler::stablehlo
