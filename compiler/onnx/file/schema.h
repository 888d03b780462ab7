// What libonnx knows of operators. It takes a while to load its registry, so the importer asks only
// about nodes that it can't judge by itself.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/value.h"
#include "compiler/onnx/file/model.h"

namespace rlx::compiler {

/// Of every domain that has operators here. This doesn't load the registry.
const Opsets& newestOpsets();

struct SchemaFacts {
  int sinceVersion;
  size_t maxInputs;
  std::vector<std::string> attributes;
  /// Whether ONNX defines the operator in terms of others.
  bool hasDefinition;
};

/// Empty where that opset has no such operator.
std::optional<SchemaFacts> findSchema(const NodeSpec& node, int opset);

/// The operator in terms of others. `inputs` has a null for each that is absent.
FunctionSpec definitionOf(
    const NodeSpec& node, int opset, const Values& inputs,
    const std::vector<std::pair<std::string_view, const Attribute*>>& attributes);

}  // namespace rlx::compiler
