#include "compiler/onnx/graph/host_calls.h"

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// Deeper models are refused later, by name.
constexpr int kMaxDepth = 256;

std::string valueText(int64_t value) {
  return text("{}", value);
}

std::string valueText(double value) {
  return text("{}", static_cast<float>(value));
}

std::string valueText(const std::string& value) {
  return value;
}

template <typename T>
  requires requires(T element) { valueText(element); }
std::string valueText(const std::vector<T>& list) {
  std::string joined;
  for (const T& element : list) joined += (joined.empty() ? "" : ",") + valueText(element);
  return joined;
}

/// A line "name=value" for each attribute.
std::string configOf(const NodeSpec& node) {
  std::string config;
  for (const Attribute& attribute : node.attributes) {
    const auto show = [&](const auto& value) -> std::string {
      if constexpr (requires { valueText(value); }) return valueText(value);
      fail(
          "node \"{}\" ({}): its attribute \"{}\" is not a number, a string or a list of them, so "
          "a custom call can't be given it",
          node.label(), node.qualifiedType(), attribute.name);
    };
    config += attribute.name + "=" + std::visit(show, attribute.value) + "\n";
  }
  return config;
}

bool callsHost(const NodeSpec& node) {
  static const OperatorTable kOperators = hostOperators();
  return node.domain == kRlxDomain &&
         std::ranges::count(kOperators, node.opType, &OperatorEntry::name) > 0;
}

class Preparation {
 public:
  Preparation(const ModelSpec& model, const std::map<std::string, std::string>& customCalls)
      : model_(model), customCalls_(customCalls) {}

  /// Whether the graph has a host call in it.
  bool visit(const GraphSpec& shared, int depth) {
    const auto [known, isNew] = hasEffect_.try_emplace(&shared, false);
    if (!isNew || depth > kMaxDepth) return known->second;
    // Nothing else has seen the model yet.
    auto& graph = const_cast<GraphSpec&>(shared);
    for (NodeSpec& node : graph.nodes) {
      node.hasEffect = visit(node, depth);
      known->second = known->second || node.hasEffect;
    }
    if (known->second && depth > 0) graph.schedule = scheduleOf(graph, graph.outputs);
    return known->second;
  }

  bool wasMapped(const std::string& type) const { return mapped_.contains(type); }

 private:
  bool visit(NodeSpec& node, int depth) {
    if (const auto mapping = customCalls_.find(node.qualifiedType());
        mapping != customCalls_.end()) {
      mapped_.insert(mapping->first);
      node.attributes = {{.name = "name", .value = mapping->second},
                         {.name = "config", .value = configOf(node)}};
      node.domain = kRlxDomain;
      node.opType = "CustomCall";
    }
    const FunctionSpec* function = model_.functionFor(node);
    bool hasEffect = function != nullptr ? visit(*function->body, depth + 1) : callsHost(node);
    for (const Attribute& attribute : node.attributes) {
      const auto* graphs = std::get_if<GraphSpecs>(&attribute.value);
      if (graphs == nullptr) continue;
      for (const auto& graph : *graphs) hasEffect = visit(*graph, depth + 1) || hasEffect;
    }
    return hasEffect;
  }

  const ModelSpec& model_;
  const std::map<std::string, std::string>& customCalls_;
  std::map<const GraphSpec*, bool> hasEffect_;
  std::set<std::string> mapped_;
};

}  // namespace

void prepareHostCalls(ModelSpec& model, const std::map<std::string, std::string>& customCalls) {
  Preparation preparation(model, customCalls);
  preparation.visit(*model.graph, 0);
  for (const auto& [type, function] : customCalls) {
    if (!preparation.wasMapped(type)) fail("--custom-call: the model has no operator {}", type);
    model.opsets.try_emplace(std::string(kRlxDomain), 1);
    for (auto& [key, local] : model.functions) local.opsets.try_emplace(std::string(kRlxDomain), 1);
  }
}

}  // namespace rlx::compiler
