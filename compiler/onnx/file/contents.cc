#include "compiler/onnx/file/contents.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include <nlohmann/json.hpp>

namespace rlx::compiler {
namespace {

constexpr std::string_view kOutputsKey = "ai.rlx.outputs";

class ContentsWalk {
 public:
  explicit ContentsWalk(const Reporter& reporter) : reporter_(reporter) {}

  void visit(const GraphSpec& graph) const {
    for (const auto& [name, tensor] : graph.initializers) {
      stored(name);
      visit(*tensor);
    }
    for (const NodeSpec& node : graph.nodes) {
      if (node.qualifiedType() == "Constant") stored(node.outputs.empty() ? "" : node.outputs[0]);
      for (const Attribute& attribute : node.attributes) visit(attribute);
    }
  }

  void visit(const Attribute& attribute) const {
    if (const auto* tensor = std::get_if<std::shared_ptr<StoredTensor>>(&attribute.value)) {
      visit(**tensor);
    } else if (const auto* graphs = std::get_if<GraphSpecs>(&attribute.value)) {
      for (const auto& graph : *graphs) visit(*graph);
    } else if (const auto* word = std::get_if<std::string>(&attribute.value)) {
      if (attribute.name == "image_file") named(*word);  // A kernel of ai.rlx.Launch.
    }
  }

 private:
  void visit(const StoredTensor& tensor) const {
    if (tensor.external) named(tensor.external->path);
    if (tensor.sparseValues) visit(*tensor.sparseValues);
    if (tensor.sparseIndices) visit(*tensor.sparseIndices);
  }
  void stored(std::string_view name) const {
    if (reporter_.storedTensor) reporter_.storedTensor(name);
  }
  void named(std::string_view location) const {
    if (reporter_.dataFileNamed) reporter_.dataFileNamed(location);
  }

  const Reporter& reporter_;
};

nlohmann::json listOf(const Attribute& labels) {
  if (const auto* numbers = std::get_if<std::vector<int64_t>>(&labels.value)) return *numbers;
  if (const auto* words = std::get_if<std::vector<std::string>>(&labels.value)) return *words;
  return {};
}

/// Finds the ZipMap behind a tensor, through Identity nodes and the model's own functions.
class LabelSearch {
 public:
  explicit LabelSearch(const ModelSpec& model) : model_(model) {}

  /// Null where there is none.
  const Attribute* labelsOf(std::string_view name) {
    std::vector<const NodeSpec*> calls;
    // Functions that call each other for ever, and cycles, are refused later.
    constexpr int kMostSteps = 1000;
    for (int step = 0; step < kMostSteps; ++step) {
      const GraphSpec& graph =
          calls.empty() ? *model_.graph : *model_.functionFor(*calls.back())->body;
      const auto [node, position] = producerOf(graph, name);
      if (node == nullptr) {
        const size_t input =
            std::ranges::find(graph.inputs, name, &DeclaredValue::name) - graph.inputs.begin();
        if (calls.empty() || input >= std::min(graph.inputs.size(), calls.back()->inputs.size()))
          break;
        name = calls.back()->inputs[input];
        calls.pop_back();
      } else if (const FunctionSpec* function = model_.functionFor(*node)) {
        if (position >= function->body->outputs.size()) break;
        name = function->body->outputs[position];
        calls.push_back(node);
      } else if (node->qualifiedType() == "Identity" && !node->inputs.empty()) {
        name = node->inputs[0];
      } else {
        return node->qualifiedType() == "ai.onnx.ml.ZipMap" ? labelsOf(*node, calls) : nullptr;
      }
    }
    return nullptr;
  }

 private:
  using Producer = std::pair<const NodeSpec*, size_t>;

  Producer producerOf(const GraphSpec& graph, std::string_view name) {
    const auto [entry, isNew] = producers_.try_emplace(&graph);
    for (size_t index = 0; isNew && index < graph.nodes.size(); ++index) {
      const NodeSpec& node = graph.nodes[index];
      for (size_t position = 0; position < node.outputs.size(); ++position) {
        entry->second[node.outputs[position]] = {&node, position};
      }
    }
    return entry->second[name];
  }

  const Attribute* labelsOf(const NodeSpec& zipMap,
                            const std::vector<const NodeSpec*>& calls) const {
    const auto find = [](const std::vector<Attribute>& attributes, const std::string& name) {
      const auto found = std::ranges::find(attributes, name, &Attribute::name);
      return found != attributes.end() ? &*found : nullptr;
    };
    for (const char* kind : {"classlabels_int64s", "classlabels_strings"}) {
      const Attribute* labels = find(zipMap.attributes, kind);
      for (size_t depth = calls.size();
           depth-- > 0 && labels != nullptr && !labels->reference.empty();) {
        const Attribute* given = find(calls[depth]->attributes, labels->reference);
        labels = given != nullptr
                     ? given
                     : find(model_.functionFor(*calls[depth])->defaults, labels->reference);
      }
      if (labels != nullptr && !listOf(*labels).empty()) return labels;
    }
    return nullptr;
  }

  const ModelSpec& model_;
  std::unordered_map<const GraphSpec*, std::unordered_map<std::string_view, Producer>> producers_;
};

}  // namespace

void reportContents(const ModelSpec& model, const Reporter& reporter) {
  const ContentsWalk walk(reporter);
  walk.visit(*model.graph);
  for (const auto& [key, function] : model.functions) {
    walk.visit(*function.body);
    for (const Attribute& attribute : function.defaults) walk.visit(attribute);
  }
}

void describeOutputs(ModelSpec& model, std::span<const std::string> outputs) {
  std::erase_if(model.metadata, [](const auto& entry) { return entry.first == kOutputsKey; });
  LabelSearch search(model);
  nlohmann::json entries;
  std::unordered_set<std::string_view> seen;
  bool differs = false;
  for (const std::string& name : outputs) {
    nlohmann::json& entry = entries.emplace_back();
    entry["name"] = name;
    const Attribute* labels = search.labelsOf(name);
    if (labels != nullptr) entry["labels"] = listOf(*labels);
    differs |= !seen.insert(name).second || labels != nullptr;
  }
  if (!differs) return;
  model.metadata.emplace_back(
      kOutputsKey, entries.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

}  // namespace rlx::compiler
