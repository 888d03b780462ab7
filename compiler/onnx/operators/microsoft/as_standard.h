// Many of ONNX Runtime's operators are a standard one with other inputs, or with more around it.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

/// The first output of the standard operator `name` on `inputs`, with the node's attributes.
Value importAs(const OnnxNode& node, Builder& b, std::string_view name, const Values& inputs,
               int opset = 19);

/// The activation that the node's attribute "activation" names, if any, with these of its own.
Value applyActivation(const OnnxNode& node, Builder& b, Value x,
                      const std::vector<std::pair<std::string_view, double>>& parameters);

}  // namespace rlx::compiler
