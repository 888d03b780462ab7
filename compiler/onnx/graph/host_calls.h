#pragma once

#include "compiler/onnx/file/model.h"

namespace rlx::compiler {

/// Readies a model that calls the application. Nodes of the operators in `customCalls` become
/// ai.rlx.CustomCall, and every node with a host call in it is marked, so that it is imported even
/// where nothing uses its outputs.
void prepareHostCalls(ModelSpec& model, const std::map<std::string, std::string>& customCalls);

}  // namespace rlx::compiler
