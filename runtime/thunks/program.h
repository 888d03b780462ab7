#pragma once

#include "kernels/program.h"
#include "schemas/operand_generated.h"

namespace rlx::runtime {

/// Requires the program to be valid.
Program readProgram(const fb::Program& source);

/// For a kernel that reported it.
[[noreturn]] void failDivisionByZero();

}  // namespace rlx::runtime
