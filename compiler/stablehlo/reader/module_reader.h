#pragma once

#include <string_view>

#include "compiler/stablehlo/reader/operation_reader.h"

namespace rlx::compiler::stablehlo {

/// Reads StableHLO's usual and generic syntax, in time linear in the text's size. Throws
/// CompileError, with the line and the column.
Module readModule(std::string_view source, KnownOperations isKnown);

}  // namespace rlx::compiler::stablehlo
