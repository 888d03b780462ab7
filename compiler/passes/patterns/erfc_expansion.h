#pragma once

#include "compiler/ir/value.h"

namespace rlx::compiler {

/// The z for which `value` is erfc(z), or null. jax.export leaves that function spelled out, as a
/// polynomial for each of three ranges.
Value erfcArgumentOf(Value value);

}  // namespace rlx::compiler
