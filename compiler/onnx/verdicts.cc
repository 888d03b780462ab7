#include "compiler/onnx/verdicts.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/file/support.h"

namespace rlx::compiler {
namespace {

/// Whether the message starts by naming the node, one in its graphs, or one in its function.
bool isNamedBy(const ModelSpec& model, const NodeSpec& node, std::string_view message) {
  if (message.starts_with(text("node \"{}\" ({})", node.label(), node.qualifiedType())))
    return true;
  if (model.functionFor(node) != nullptr) {
    return message.starts_with(text("node \"{}/", node.label()));
  }
  const auto isNamed = [&](const NodeSpec& inner) { return isNamedBy(model, inner, message); };
  return std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
    const auto* graphs = std::get_if<GraphSpecs>(&attribute.value);
    return graphs != nullptr && std::ranges::any_of(*graphs, [&](const auto& graph) {
             return std::ranges::any_of(graph->nodes, isNamed);
           });
  });
}

}  // namespace

std::vector<NodeVerdict> verdictsOn(const std::filesystem::path& path, std::string_view failure) {
  runtime::Checksum checksum;
  const ModelSpec model = readModelFile(path, checksum);
  const std::vector<std::string> lacks = unsupportedOperators(model);
  std::vector<NodeVerdict> verdicts;
  for (const NodeSpec& node : model.graph->nodes) {
    std::string refusal = lacks[verdicts.size()];
    if (refusal.empty() && isNamedBy(model, node, failure)) refusal = failure;
    verdicts.push_back({node.label(), node.qualifiedType(), std::move(refusal)});
  }
  return verdicts;
}

}  // namespace rlx::compiler
