#include "compiler/onnx/file/support.h"

#include <algorithm>
#include <map>

#include "compiler/onnx/file/schema.h"
#include "compiler/onnx/graph/errors.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

constexpr int kOldestOpset = 7;
constexpr int64_t kMaxNodes = 2'000'000;
/// Of graphs and functions together.
constexpr int kMaxDepth = 64;

std::string_view domainText(std::string_view domain) {
  return domain.empty() ? "ai.onnx" : domain;
}

/// Empty for a supported operator; otherwise its name, with the reason where there is more to say.
std::string whyUnsupported(const NodeSpec& node, const Opsets& opsets) {
  const bool hasImporter = findOperator(node.domain, node.opType) != nullptr;
  if (node.domain == "com.microsoft.nchwc") {
    // Its weights are laid out for a CPU that the file doesn't name.
    return node.qualifiedType() + " (have ONNX Runtime save the model at ORT_ENABLE_EXTENDED)";
  }
  if (!hasImporter && !newestOpsets().contains(node.domain)) return node.qualifiedType();
  const int opset = opsetOf(node.domain, opsets);
  const bool isOld = node.domain.empty() && opset < kOldestOpset;
  if (hasImporter && !isOld) return {};

  const std::optional<SchemaFacts> schema = findSchema(node, opset);
  if (!hasImporter && !(schema && schema->hasDefinition)) return node.qualifiedType();
  if (!isOld) return {};
  // An older opset will do for an operator that hasn't changed since.
  const std::optional<SchemaFacts> oldest = findSchema(node, kOldestOpset);
  if (schema && oldest && schema->sinceVersion == oldest->sinceVersion) return {};
  return text("{} of opset {} (convert the model to opset {} or later with onnx.version_converter)",
              node.opType, opset, kOldestOpset);
}

class Survey {
 public:
  explicit Survey(const ModelSpec& model) : model_(model) {}

  struct Size {
    int64_t nodes = 0;
    int depth = 0;
  };

  Size visit(const Schedule& schedule, const Opsets& opsets, int depth) {
    requireDepth(depth);
    Size size;
    const auto include = [&](Size inner) {
      size = {size.nodes + inner.nodes, std::max(size.depth, inner.depth + 1)};
    };
    for (const NodeSpec* node : schedule.nodes) {
      ++size.nodes;
      if (const FunctionSpec* function = model_.functionFor(*node)) {
        include(visitFunction(*node, *function, depth + 1));
      } else if (const std::string reason = whyUnsupported(*node, opsets); !reason.empty()) {
        ++unsupported_.try_emplace(reason, node).first->second.count;
      }
      for (const Attribute& attribute : node->attributes) {
        const auto* graphs = std::get_if<GraphSpecs>(&attribute.value);
        if (graphs == nullptr) continue;
        for (const auto& graph : *graphs) include(visit(graph->schedule, opsets, depth + 1));
      }
      if (size.nodes > kMaxNodes) {
        fail("the model has over {} nodes with its functions expanded, which is the limit",
             kMaxNodes);
      }
    }
    requireDepth(depth + size.depth);
    return size;
  }

  void requireAllSupported() const {
    if (unsupported_.empty()) return;
    std::string message = text("the model needs {} unsupported operator{}:", unsupported_.size(),
                               unsupported_.size() == 1 ? "" : "s");
    for (const auto& [reason, uses] : unsupported_) {
      message += text("\n  {}, at node \"{}\"", reason, uses.first->label());
      if (uses.count > 1) message += text(" and {} more", uses.count - 1);
    }
    throw CompileError(message + "\n  to compile the part of the model before them, use --output");
  }

  /// Empty where all are supported.
  std::string unsupportedText() const {
    std::string names;
    for (const auto& [reason, uses] : unsupported_) names += (names.empty() ? "" : ", ") + reason;
    return names.empty() ? "" : "unsupported: " + names;
  }

 private:
  struct Uses {
    const NodeSpec* first;
    int64_t count = 0;
  };

  static void requireDepth(int depth) {
    if (depth >= kMaxDepth) fail("graphs and functions are nested {} deep, the limit", kMaxDepth);
  }

  Size visitFunction(const NodeSpec& call, const FunctionSpec& function, int depth) {
    const auto [entry, isNew] = functions_.try_emplace(&function);
    if (!isNew && !entry->second) {
      fail("the function {} calls itself, and ONNX allows no recursion", call.qualifiedType());
    }
    if (isNew) {
      Opsets opsets = function.opsets;
      opsets.insert(model_.opsets.begin(), model_.opsets.end());
      entry->second = visit(function.body->schedule, opsets, depth);
    }
    return *entry->second;
  }

  const ModelSpec& model_;
  /// The size is empty while the function is being visited.
  std::map<const FunctionSpec*, std::optional<Size>> functions_;
  std::map<std::string, Uses> unsupported_;
};

}  // namespace

int opsetOf(std::string_view domain, const Opsets& opsets) {
  const auto imported = opsets.find(domain);
  const auto newest = newestOpsets().find(domain);
  if (imported == opsets.end()) {
    // onnx.helper.make_model imports only ONNX's own domain, and ONNX Runtime supplies the others.
    if (domain != kOnnxDomain && newest != newestOpsets().end()) return newest->second;
    throw FatalError(
        text("the model uses the domain \"{0}\" but doesn't import it\n"
             "  add \"{0}\" to its opset_import",
             domainText(domain)));
  }
  if (newest != newestOpsets().end() && imported->second > newest->second) {
    throw FatalError(
        text("the model has opset {} of {}, but the newest that is supported is {}\n"
             "  export it again with that opset or an older one",
             imported->second, domainText(domain), newest->second));
  }
  return imported->second;
}

int64_t requireSupport(const ModelSpec& model, const Schedule& schedule) {
  Survey survey(model);
  const int64_t nodes = survey.visit(schedule, model.opsets, 0).nodes;
  survey.requireAllSupported();
  return nodes;
}

std::vector<std::string> unsupportedOperators(const ModelSpec& model) {
  std::vector<std::string> reasons;
  for (const NodeSpec& node : model.graph->nodes) {
    Survey survey(model);
    try {
      survey.visit({.nodes = {&node}}, model.opsets, 0);
      reasons.push_back(survey.unsupportedText());
    } catch (const CompileError& error) {
      reasons.emplace_back(error.what());
    }
  }
  return reasons;
}

}  // namespace rlx::compiler
