#include "compiler/onnx/graph/schedule.h"

#include <unordered_set>
#include <utility>

#include "compiler/error.h"
#include "compiler/onnx/file/model.h"

namespace rlx::compiler {
namespace {

using Names = std::vector<std::string_view>;

/// No step recurses: a chain may be longer than the stack is deep.
class Scheduler {
 public:
  explicit Scheduler(const GraphSpec& graph) : graph_(graph), states_(graph.nodes.size()) {
    for (const DeclaredValue& input : graph.inputs) {
      if (!given_.insert(input.name).second) fail("two inputs are named \"{}\"", input.name);
    }
    for (const auto& [name, tensor] : graph.initializers) given_.insert(name);
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      for (const std::string& name : graph.nodes[node].outputs) {
        if (!name.empty() && (given_.contains(name) || !producers_.emplace(name, node).second)) {
          fail("the tensor \"{}\" is defined twice", name);
        }
      }
    }
  }

  Schedule run(const std::vector<std::string>& outputs) && {
    schedule_.outputs.assign(outputs.begin(), outputs.end());
    markNeeded();
    for (size_t node = 0; node < states_.size(); ++node) {
      if (states_[node] == State::Needed) place(node);
    }
    for (const std::string_view name : schedule_.outputs) noteUse(name);
    return std::move(schedule_);
  }

 private:
  enum class State : uint8_t { Unneeded, Needed, Waiting, Placed };

  void markNeeded() {
    Names pending = schedule_.outputs;
    const auto need = [&](size_t node) {
      if (std::exchange(states_[node], State::Needed) == State::Needed) return;
      const Names names = namesReadBy(graph_.nodes[node]);
      pending.insert(pending.end(), names.begin(), names.end());
    };
    for (size_t node = 0; node < states_.size(); ++node) {
      if (graph_.nodes[node].hasEffect) need(node);
    }
    while (!pending.empty()) {
      const auto producer = producers_.find(pending.back());
      pending.pop_back();
      if (producer != producers_.end()) need(producer->second);
    }
  }

  /// Appends the node, after whatever it waits for.
  void place(size_t first) {
    struct Visit {
      size_t node;
      Names names;
      size_t next = 0;
    };
    std::vector<Visit> path;
    const auto enter = [&](size_t node) {
      states_[node] = State::Waiting;
      path.push_back({node, namesReadBy(graph_.nodes[node])});
    };
    enter(first);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next == visit.names.size()) {
        for (const std::string_view name : visit.names) noteUse(name);
        schedule_.nodes.push_back(&graph_.nodes[visit.node]);
        states_[visit.node] = State::Placed;
        path.pop_back();
        continue;
      }
      const auto producer = producers_.find(visit.names[visit.next++]);
      if (producer == producers_.end() || states_[producer->second] == State::Placed) continue;
      if (states_[producer->second] == State::Waiting) {
        fail("the graph has a cycle: the tensor \"{}\" depends on itself", producer->first);
      }
      enter(producer->second);
    }
  }

  void noteUse(std::string_view name) {
    const bool isFirst = schedule_.lastUse.insert_or_assign(name, schedule_.nodes.size()).second;
    if (isFirst && !given_.contains(name) && !producers_.contains(name)) {
      schedule_.captures.push_back(name);
    }
  }

  const GraphSpec& graph_;
  std::unordered_set<std::string_view> given_;
  std::unordered_map<std::string_view, size_t> producers_;
  std::vector<State> states_;
  Schedule schedule_;
};

}  // namespace

Names namesReadBy(const NodeSpec& node) {
  Names names;
  for (const std::string& input : node.inputs) {
    if (!input.empty()) names.emplace_back(input);
  }
  for (const Attribute& attribute : node.attributes) {
    const auto* graphs = std::get_if<GraphSpecs>(&attribute.value);
    if (graphs == nullptr) continue;
    for (const auto& graph : *graphs) {
      names.insert(names.end(), graph->schedule.captures.begin(), graph->schedule.captures.end());
    }
  }
  return names;
}

Schedule scheduleOf(const GraphSpec& graph, const std::vector<std::string>& outputs) {
  return Scheduler(graph).run(outputs);
}

}  // namespace rlx::compiler
