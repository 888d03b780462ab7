#pragma once

#include <string_view>

#include "compiler/compose/term.h"

namespace rlx::compiler::stablehlo {

/// As stablehlo.compare, for reals in their usual order. `direction` is "EQ", "LT" and so on.
Term compared(std::string_view direction, Term x, Term y);

}  // namespace rlx::compiler::stablehlo
