#include "compiler/onnx/graph/dependencies.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>

namespace rlx::compiler {
namespace {

/// Effects keep their order, and random nodes are numbered as they are imported.
bool keepsItsTurn(const NodeSpec& node) {
  const std::string& type = node.opType;
  return node.hasEffect || type.starts_with("Random") || type == "Bernoulli" ||
         type == "Multinomial" || type == "Sample" || (type == "Dropout" && node.inputs.size() > 2);
}

bool mayBranch(const ModelSpec& model, const NodeSpec& node) {
  return node.hasGraphs() || model.functionFor(node) != nullptr ||
         (node.opType == "Squeeze" && node.inputs.size() == 1 && node.attributes.empty());
}

bool isHeavy(const ModelSpec& model, const NodeSpec& node) {
  constexpr std::array<std::string_view, 8> kParts = {"Attention", "Conv", "Einsum", "Gemm",
                                                      "GRU",       "LSTM", "MatMul", "RNN"};
  return node.hasGraphs() || model.functionFor(node) != nullptr ||
         std::ranges::any_of(kParts, [&](std::string_view part) {
           return node.opType.find(part) != std::string::npos;
         });
}

}  // namespace

std::unordered_set<std::string_view> namesBeforeLightWork(const ModelSpec& model,
                                                          const Schedule& schedule) {
  std::unordered_set<std::string_view> heavy;
  std::unordered_set<std::string_view> light;
  for (const NodeSpec* node : std::views::reverse(schedule.nodes)) {
    bool leadsToHeavy = isHeavy(model, *node);
    for (const std::string& name : node->outputs) {
      if (heavy.contains(name)) {
        leadsToHeavy = true;
      } else {
        light.insert(name);
      }
    }
    if (!leadsToHeavy) continue;
    for (const std::string_view name : namesReadBy(*node)) heavy.insert(name);
  }
  return light;
}

Dependencies::Dependencies(const Schedule& schedule)
    : schedule_(schedule), sources_(schedule.nodes.size()) {
  std::unordered_map<std::string_view, size_t> producers;
  std::optional<size_t> lastInTurn;
  for (size_t position = 0; position < schedule.nodes.size(); ++position) {
    const NodeSpec& node = *schedule.nodes[position];
    for (const std::string_view name : namesReadBy(node)) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      sources_[position].push_back(producer->second);
      readers_[name].push_back(position);
    }
    for (const std::string& name : node.outputs) producers.emplace(name, position);
    if (!keepsItsTurn(node)) continue;
    if (lastInTurn) sources_[position].push_back(*lastInTurn);
    lastInTurn = position;
  }
  for (const std::string_view name : schedule.outputs) {
    readers_[name].push_back(schedule.nodes.size());
  }
}

std::vector<std::string_view> Dependencies::leaving(const Positions& nodes) const {
  const auto isOutside = [&](size_t reader) { return !std::ranges::binary_search(nodes, reader); };
  std::vector<std::string_view> names;
  for (const size_t node : nodes) {
    for (const std::string& name : schedule_.nodes[node]->outputs) {
      const auto readers = readers_.find(name);
      if (readers != readers_.end() && std::ranges::any_of(readers->second, isOutside)) {
        names.emplace_back(name);
      }
    }
  }
  return names;
}

Followers::Followers(const ModelSpec& model, const Dependencies& dependencies,
                     std::span<const size_t> pending)
    : model_(model), dependencies_(dependencies), pending_(pending), members_{pending.front()} {
  queueReaders(pending.front());
}

bool Followers::grow(size_t maxCount) {
  const size_t before = members_.size();
  const auto branches = [&](size_t node) {
    return mayBranch(model_, *dependencies_.schedule_.nodes[node]);
  };
  while (!dependents_.empty() && members_.size() <= before + before / 2) {
    const size_t next = *dependents_.begin();
    std::set<size_t> added = withSources(next);
    if (members_.size() + added.size() > maxCount) break;
    // A branch inside a branch doubles the work, so first see whether it can be left out.
    if (members_.size() > before && std::ranges::any_of(added, branches)) break;
    members_.merge(added);
    dependents_.erase(next);
    queueReaders(next);
  }
  return members_.size() > before;
}

bool Followers::isPending(size_t node) const {
  return std::ranges::binary_search(pending_, node);
}

std::set<size_t> Followers::withSources(size_t node) const {
  std::set<size_t> found;
  for (Positions open = {node}; !open.empty();) {
    const size_t next = open.back();
    open.pop_back();
    if (!isPending(next) || members_.contains(next) || !found.insert(next).second) continue;
    open.insert(open.end(), dependencies_.sources_[next].begin(),
                dependencies_.sources_[next].end());
  }
  return found;
}

void Followers::queueReaders(size_t node) {
  for (const std::string& name : dependencies_.schedule_.nodes[node]->outputs) {
    const auto readers = dependencies_.readers_.find(name);
    if (readers == dependencies_.readers_.end()) continue;
    for (const size_t reader : readers->second) {
      if (isPending(reader)) dependents_.insert(reader);
    }
  }
}

}  // namespace rlx::compiler
