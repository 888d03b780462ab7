// The rows of RLX_FUNCTIONS as statements of a nest, with the meaning that kernels/program.h gives
// them for every operand.
#pragma once

#include "compiler/codegen/nest/kernel_writer.h"

namespace rlx::compiler::codegen {

/// bool, whole-byte integers, and floats of 16 bits or more.
constexpr bool isGenerated(ElementType element) {
  return isValid(element) && traitsOf(element).bits >= (isFloat(element) ? 16 : 8);
}

Ref evaluate(KernelWriter& writer, Function function, ElementType result, Refs operands);
/// The program's outputs.
Refs evaluate(KernelWriter& writer, const Program& program, Refs inputs);
Ref castTo(Ref x, ElementType element);
/// These two propagate a NaN. It takes them longer in `fresh` than in `running`.
Ref minimumOf(Ref fresh, Ref running);
Ref maximumOf(Ref fresh, Ref running);

/// About how many statements it takes.
int costOf(const Program& program);

}  // namespace rlx::compiler::codegen
