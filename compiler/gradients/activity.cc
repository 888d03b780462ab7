#include "compiler/gradients/activity.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler::gradients {
namespace {

/// For each value, the numbers of its neighbours.
using Edges = std::vector<std::vector<uint32_t>>;

bool isStepFunction(const Node& node) {
  const auto* op = node.as<Elementwise>();
  return op != nullptr && (op->function == Function::Floor || op->function == Function::Ceil ||
                           op->function == Function::Round || op->function == Function::Sign);
}

/// Which floats each float is computed from, through regions too.
class Flow {
 public:
  explicit Flow(const Graph& graph) : users_(graph.valueCount()), sources_(graph.valueCount()) {
    linkRegion(graph.body());
  }

  const Edges& users() const { return users_; }
  const Edges& sources() const { return sources_; }

 private:
  void link(Value source, Value user) {
    if (!isFloat(source.element()) || !isFloat(user.element())) return;
    users_[source.id()].push_back(user.id());
    sources_[user.id()].push_back(source.id());
  }

  void linkRegion(const Region& region) {
    for (const auto& node : region.nodes) {
      if (node->as<Loop>() != nullptr) {
        linkLoop(*node);
      } else if (node->as<Case>() != nullptr) {
        for (const auto& branch : node->regions) linkResults(*branch, *node);
      } else if (!isStepFunction(*node)) {
        forEachUsedValue(*node, [&](Value source) {
          for (const Value result : node->results) link(source, result);
        });
      }
    }
  }

  void linkResults(const Region& region, const Node& owner) {
    linkRegion(region);
    for (size_t index = 0; index < region.results.size(); ++index) {
      link(region.results[index], owner.results[index]);
    }
  }

  void linkLoop(const Node& node) {
    const Region& body = *node.regions.front();
    linkResults(body, node);
    for (size_t index = 0; index < node.operands.size(); ++index) {
      link(node.operands[index], body.parameters[1 + index]);
    }
    for (int carry = 0; carry < node.as<Loop>()->carryCount; ++carry) {
      link(body.results[carry], body.parameters[1 + carry]);
      link(node.operands[carry], node.results[carry]);  // The loop may make no trip.
    }
  }

  Edges users_;
  Edges sources_;
};

std::vector<bool> reachable(const Edges& edges, std::vector<uint32_t> pending) {
  std::vector<bool> isReached(edges.size());
  while (!pending.empty()) {
    const uint32_t value = pending.back();
    pending.pop_back();
    if (isReached[value]) continue;
    isReached[value] = true;
    pending.insert(pending.end(), edges[value].begin(), edges[value].end());
  }
  return isReached;
}

}  // namespace

Activity::Activity(const Graph& graph, const Targets& targets) {
  const Flow flow(graph);
  std::vector<uint32_t> inputs;
  inputs.reserve(targets.inputs.size());
  for (const size_t input : targets.inputs) inputs.push_back(graph.body().parameters[input].id());
  isActive_ = reachable(flow.users(), inputs);
  const std::vector<bool> isUseful =
      reachable(flow.sources(), {graph.body().results[targets.loss].id()});
  for (size_t value = 0; value < isActive_.size(); ++value) {
    isActive_[value] = isActive_[value] && isUseful[value];
  }
}

bool Activity::has(const Node& node) const {
  return std::ranges::any_of(node.results, [&](Value result) { return has(result); });
}

Values Activity::capturedBy(const Node& node) const {
  Values captured;
  std::unordered_set<uint32_t> seen;
  for (const auto& region : node.regions) {
    const auto note = [&](Value value) {
      if (value.region() == region.get() || !has(value)) return;
      if (seen.insert(value.id()).second) captured.push_back(value);
    };
    for (const auto& inner : region->nodes) forEachUsedValue(*inner, note);
    std::ranges::for_each(region->results, note);
  }
  return captured;
}

}  // namespace rlx::compiler::gradients
