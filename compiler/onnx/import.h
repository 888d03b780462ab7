// Turns an ONNX model into IR.
#pragma once

#include <filesystem>
#include <string_view>

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Reads a binary model, with its external data, or one in ONNX's text syntax. Throws CompileError,
/// whose message doesn't repeat the path. The graph may hold nodes that no output needs.
Graph importModel(const std::filesystem::path& path, const ImportOptions& options,
                  const GradientOptions& gradient, const Reporter& reporter);

/// A model in ONNX's text syntax. One without a `<...>` header gets the newest opset of each
/// domain.
Graph importText(std::string_view onnxText, const ImportOptions& options = {});

}  // namespace rlx::compiler
