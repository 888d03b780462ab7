#include "tools/provider/claims.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_set>
#include <utility>

namespace rlx::provider {
namespace {

/// Each attempt starts the compiler. The largest groups come first.
constexpr int kMostAttempts = 128;

/// By position.
using Reasons = std::map<size_t, std::string>;

std::unordered_set<std::string> nameSet(const Values& values) {
  std::unordered_set<std::string> names;
  for (const OrtValueInfo* value : values) names.insert(nameOf(value));
  return names;
}

class Claimer {
 public:
  Claimer(const GraphView& graph, const Shared& shared)
      : graph_(graph), shared_(shared), protos_(graph.nodes().size()) {}

  Claims claim() {
    Group all(graph_.nodes().size());
    std::iota(all.begin(), all.end(), 0);
    leave(all, writeProtos());
    while (!pending_.empty()) {
      const auto largest = std::ranges::max_element(pending_, {}, &Group::size);
      const Group group = std::move(*largest);
      pending_.erase(largest);
      if (const Reasons reasons = judge(group); !reasons.empty()) leave(group, reasons);
    }
    return std::move(claims_);
  }

 private:
  /// An empty reason is for a node that is not this provider's to judge.
  Reasons writeProtos() {
    Reasons reasons;
    for (size_t position = 0; position < protos_.size(); ++position) {
      const GraphView::Node& node = graph_.nodes()[position];
      if (node.isTaken || node.opType == "EPContext") {
        reasons[position] = "";
        continue;
      }
      try {
        protos_[position] = nodeProto(node.handle);
        for (const OrtValueInfo* value : node.reads) {
          if (graph_.isConstant(value)) tensorHeader("", initializerOf(value));
        }
      } catch (const Failure& failure) {
        reasons[position] = failure.what();
      }
    }
    return reasons;
  }

  void leave(const Group& group, const Reasons& reasons) {
    std::unordered_set<size_t> left;
    for (const auto& [position, reason] : reasons) {
      left.insert(position);
      const std::string& node = graph_.nodes()[position].text;
      if (reason.empty()) continue;
      claims_.left.push_back(reason.starts_with(node) ? reason : node + ": " + reason);
    }
    for (Group& rest : graph_.without(group, left)) pending_.push_back(std::move(rest));
  }

  static Reasons forAll(const Group& group, const std::string& reason) {
    Reasons reasons;
    for (const size_t position : group) reasons[position] = reason;
    return reasons;
  }

  /// Empty if the value can go into or out of a plan.
  std::string whyNotPassed(const OrtValueInfo* value, bool isInput) const {
    const std::optional<Port> port = portOf(value);
    const std::string name = "\"" + nameOf(value) + "\"";
    if (!port || !isSharedType(port->type)) {
      return name + " is not a tensor of numbers of a byte or more";
    }
    const bool needsRank = isInput && shared_.settings.writesContext;
    return needsRank && !port->shape ? "the rank of " + name + " isn't known before a run" : "";
  }

  Reasons judgeBoundary(const Group& group, const GraphView::Boundary& boundary) const {
    const std::unordered_set<std::string> inputs = nameSet(boundary.inputs);
    const std::unordered_set<std::string> outputs = nameSet(boundary.outputs);
    std::unordered_set<std::string> named;
    for (const size_t position : group) {
      const GraphView::Node& node = graph_.nodes()[position];
      for (size_t index = 0; index < node.inputCount; ++index)
        named.insert(nameOf(node.reads[index]));
    }
    Reasons reasons;
    for (const size_t position : group) {
      const auto note = [&](const std::string& reason) {
        if (!reason.empty()) reasons.emplace(position, reason);
      };
      for (const OrtValueInfo* value : graph_.nodes()[position].reads) {
        const std::string name = nameOf(value);
        if (!inputs.contains(name)) continue;
        note(whyNotPassed(value, true));
        if (hasEarlyPlugIns() && !named.contains(name)) {
          note("its graph captures \"" + name + "\", which this ONNX Runtime doesn't pass on");
        }
      }
      for (const OrtValueInfo* value : graph_.nodes()[position].writes) {
        if (outputs.contains(nameOf(value))) note(whyNotPassed(value, false));
      }
    }
    return reasons;
  }

  /// The compiler stops at the first node that fails. Where an operator has done so before, its
  /// other nodes aren't tried one by one.
  Reasons reasonsIn(const Refusal& refusal, const Group& group) {
    Reasons reasons;
    std::map<std::string, std::string> repeated;
    for (size_t index = 0; index < std::min(group.size(), refusal.nodes.size()); ++index) {
      if (refusal.nodes[index].empty()) continue;
      reasons[group[index]] = refusal.nodes[index];
      const GraphView::Node& node = graph_.nodes()[group[index]];
      if (refusal.nodes[index] == refusal.error && ++failures_[node.opType] > 2) {
        repeated[node.opType] = "like " + refusal.error;
      }
    }
    for (const size_t position : group) {
      const auto found = repeated.find(graph_.nodes()[position].opType);
      if (found != repeated.end()) reasons.emplace(position, found->second);
    }
    return reasons;
  }

  /// Empty if it has claimed the group.
  Reasons judge(const Group& group) {
    const GraphView::Boundary boundary = graph_.boundaryOf(group);
    if (boundary.outputs.empty()) return forAll(group, "no output needs it");
    if (Reasons reasons = judgeBoundary(group, boundary); !reasons.empty()) return reasons;
    if (++attempts_ > kMostAttempts) return forAll(group, "the graph falls into too many parts");
    try {
      auto subgraph = std::make_unique<Subgraph>(graph_, group, protos_);
      const Compiler::Outcome outcome =
          shared_.compiler->compile(subgraph->model(subgraph->inputs), subgraph->weights);
      std::optional<Plan> plan;
      if (const auto* refusal = std::get_if<Refusal>(&outcome)) {
        if (Reasons reasons = reasonsIn(*refusal, group); !reasons.empty()) return reasons;
        if (subgraph->hasRanks()) return forAll(group, refusal->error);
      } else {
        plan = std::get<Plan>(outcome);
      }
      claims_.parts.push_back({group, std::make_unique<Part>(std::move(subgraph), plan, shared_),
                               boundary.hasSupplied});
      return {};
    } catch (const std::runtime_error& error) {
      return forAll(group, error.what());
    }
  }

  const GraphView& graph_;
  const Shared& shared_;
  std::vector<Message> protos_;
  std::vector<Group> pending_;
  Claims claims_;
  std::map<std::string, int> failures_;
  int attempts_ = 0;
};

}  // namespace

Claims claimParts(const GraphView& graph, const Shared& shared) {
  return Claimer(graph, shared).claim();
}

}  // namespace rlx::provider
