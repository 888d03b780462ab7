// Transcendental functions of float32 and float64, as statements of a nest. Those that the vector
// kernels have too are restated step for step, and give their bits. All are within four ulp.
#pragma once

#include "compiler/codegen/nest/kernel_writer.h"

namespace rlx::compiler::codegen {

/// Any function of floats that is no single statement. The rare ones call the runtime.
Ref transcendental(KernelWriter& writer, Function function, const Refs& operands);

}  // namespace rlx::compiler::codegen
