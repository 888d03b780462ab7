#pragma once

#include "compiler/ir/ops/control.h"
#include "compiler/ir/program_builder.h"
#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// The body of a counted loop as one program, if it is purely elementwise at one shape. The inputs
/// are the body's carries and rows, and then outer values; the outputs are the body's results.
std::optional<BoundProgram> recurrenceOf(const Node& loop);

/// Lowers such a loop to one thunk, with the trips inside its kernel.
void lowerRecurrence(const Node& loop, const BoundProgram& body, Lowering& lowering);

}  // namespace rlx::compiler
