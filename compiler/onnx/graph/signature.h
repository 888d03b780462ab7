// The model's inputs and outputs, as the options change them.
#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/graph/graph_importer.h"

namespace rlx::compiler {

/// `options`, with the loss among the outputs and what it is differentiated by among the inputs.
/// Throws CompileError for a name that the graph lacks.
SignatureOptions exposeToGradient(const GraphSpec& graph, SignatureOptions options,
                                  const GradientOptions& gradient);

/// The tensors to return, each once. Throws CompileError for a name that the graph lacks.
std::vector<std::string> chooseOutputs(const GraphSpec& graph, const SignatureOptions& options);

/// Adds the inputs to the builder's graph, and to `scope` along with the frozen ones. Throws
/// CompileError for an option that names nothing or doesn't fit.
void declareInputs(GraphImporter& importer, Builder& b, Scope& scope, const Schedule& schedule,
                   const SignatureOptions& options);

}  // namespace rlx::compiler
