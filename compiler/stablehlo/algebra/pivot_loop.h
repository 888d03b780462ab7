#pragma once

#include <optional>

#include "compiler/stablehlo/call.h"

namespace rlx::compiler::stablehlo {

/// The results of a `while` that only turns an LU factorization's swaps into its permutation, as
/// JAX writes after each one. The factorization has that already. Nothing for any other loop.
std::optional<Arrays> resultsOfPivotLoop(const Call& call, Builder& b);

}  // namespace rlx::compiler::stablehlo
