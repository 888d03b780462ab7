#include <algorithm>
#include <deque>
#include <unordered_map>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/program_builder.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/fusion/passes.h"

namespace rlx::compiler {
namespace {

/// Nodes that become one program, which runs where the last of them stood.
struct Group {
  std::vector<const Node*> nodes;  ///< Last first.
  size_t lastPosition;
  /// Counted generously, so that the program surely stays within its limits.
  size_t instructions = 0;
  Values operands;
  Values outputs;
};

/// Grows groups backwards. A node joins the group of a user where it has that group's shape, and
/// all its users outside the group come after the group has run.
class Grouping {
 public:
  explicit Grouping(const Graph& graph) : uses_(graph) { groupRegion(graph.body()); }

  const Group* groupOf(const Node& node) const {
    const auto found = groupsByNode_.find(&node);
    return found != groupsByNode_.end() ? found->second : nullptr;
  }

 private:
  void groupRegion(const Region& region) {
    // For each value, where the nodes that use it will run.
    std::unordered_map<uint32_t, std::vector<size_t>> usePositions;
    for (size_t position = region.nodes.size(); position-- > 0;) {
      const Node& node = *region.nodes[position];
      for (const auto& nested : node.regions) groupRegion(*nested);
      size_t runsAt = position;
      if (node.as<Elementwise>() != nullptr) {
        runsAt = place(node, position, usePositions[node.result().id()]).lastPosition;
      }
      forEachUsedValue(node, [&](Value value) { usePositions[value.id()].push_back(runsAt); });
    }
  }

  Group& place(const Node& node, size_t position, const std::vector<size_t>& usePositions) {
    const Value result = node.result();
    Group* group = nullptr;
    if (!usePositions.empty()) {
      const size_t earliest = std::ranges::min(usePositions);
      group = mutableGroupOf(*node.parent->nodes[earliest]);
      const bool escapes =
          uses_.isRegionResult(result) || std::ranges::max(usePositions) != earliest;
      if (group != nullptr && !tryToJoin(*group, node, escapes)) group = nullptr;
    }
    if (group == nullptr) {
      group = &groups_.emplace_back(Group{.lastPosition = position});
      tryToJoin(*group, node, true);
    }
    groupsByNode_[&node] = group;
    return *group;
  }

  Group* mutableGroupOf(const Node& node) { return const_cast<Group*>(groupOf(node)); }

  static bool tryToJoin(Group& group, const Node& node, bool escapes) {
    if (!group.nodes.empty()) {
      // A division keeps a thunk of its own, so that its failure names the right node.
      const Node& last = *group.nodes.front();
      if (node.result().shape() != last.result().shape() || node.op.mayFail(node)) return false;
    }
    Values operands = group.operands;
    std::erase(operands, node.result());
    size_t instructions = group.instructions + 1;
    for (const Value operand : node.operands) {
      if (splatOf(operand)) {
        ++instructions;
      } else if (std::ranges::find(operands, operand) == operands.end()) {
        operands.push_back(operand);
      }
    }
    const size_t outputs = group.outputs.size() + (escapes ? 1 : 0);
    if (instructions > Program::kMaxInstructions ||
        operands.size() + outputs > Program::kMaxOperands) {
      return false;
    }
    group.nodes.push_back(&node);
    group.instructions = instructions;
    group.operands = std::move(operands);
    if (escapes) group.outputs.push_back(node.result());
    return true;
  }

  Uses uses_;
  std::deque<Group> groups_;
  std::unordered_map<const Node*, Group*> groupsByNode_;
};

}  // namespace

Graph fuseElementwise(Graph graph) {
  if (!has<Elementwise>(graph)) return graph;
  const Grouping grouping(graph);
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const Group* group = grouping.groupOf(node);
    if (group == nullptr || group->nodes.size() == 1) return false;
    if (&node != group->nodes.front()) return true;
    ProgramBuilder builder;
    std::for_each(group->nodes.rbegin(), group->nodes.rend(),
                  [&](const Node* one) { builder.add(*one); });
    auto [program, operands] = builder.finish(group->outputs);
    const Fused fused{std::move(program), node.result().shape()};
    rewriter.replace(group->outputs, rewriter.builder().addNode(fused, rewriter.mapped(operands)));
    return true;
  });
}

}  // namespace rlx::compiler
