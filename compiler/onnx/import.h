// Turns an ONNX model into IR.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "compiler/ir/graph.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler {

class Builder;
class GraphImporter;
struct ModelSpec;
struct Schedule;

/// A model that has been read, with the builder of a graph that is still empty.
struct OpenModel {
  const ModelSpec& spec;
  const Schedule& schedule;
  GraphImporter& importer;
  Builder& b;
};

/// Makes a graph with a signature of its own, and imports each model into it as often as it likes.
using ModelCaller = std::function<void(std::span<const OpenModel> models)>;

/// Reads a binary model, with its external data, or one in ONNX's text syntax. Throws CompileError,
/// whose message doesn't repeat the path. The graph may hold nodes that no output needs.
Graph importModel(const std::filesystem::path& path, const SignatureOptions& options,
                  const GradientOptions& gradient, const Reporter& reporter);

/// The graph has the metadata of the first model. An error in reading one of several names it.
Graph importModels(std::span<const std::filesystem::path> paths, const SignatureOptions& options,
                   const Reporter& reporter, const ModelCaller& caller);

/// A model in ONNX's text syntax. One without a `<...>` header gets the newest opset of each
/// domain.
Graph importText(std::string_view onnxText, const SignatureOptions& options = {});

}  // namespace rlx::compiler
