// What a plan declares of an input, held against what it is given.
#pragma once

#include <cstdint>
#include <string>

#include "rlx/rlx.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

/// As "[batch, 3]".
std::string declaredShape(const fb::Input& input);

/// Throws unless the tensor's type and shape suit the input.
int64_t bytesOfInput(const fb::Input& input, const rlx_tensor& tensor);

}  // namespace rlx::runtime
