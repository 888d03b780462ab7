#pragma once

#include <string>

#include "compiler/onnx/graph/item.h"

namespace rlx::compiler {

/// Adds an input of ONNX's optional type, which is empty in a run that isn't given it.
Item addOptionalInput(Builder& b, const std::string& name, const Type& type);

}  // namespace rlx::compiler
