#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "compiler/codegen/coverage.h"
#include "compiler/codegen/items.h"
#include "compiler/ir/group.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/fusion/passes.h"

namespace rlx::compiler {
namespace {

using Nodes = std::vector<const Node*>;
using Candidates = std::vector<std::optional<codegen::ItemAxes>>;

constexpr size_t kMostMembers = 64;
constexpr int64_t kWorthCompiling = 4096;

bool isGather(const Node& node) {
  return node.as<Gather>() != nullptr || node.as<GatherTuples>() != nullptr ||
         node.as<GatherElements>() != nullptr;
}

bool isReduction(const Node& node) {
  return node.as<Reduce>() != nullptr || node.as<ArgReduce>() != nullptr;
}

/// Whether it only copies, as `roll` and `pad` do. Other parts are computed straight into place.
bool joinsViews(const Node& node) {
  const auto isViewed = [](Value part) {
    return part.producer() != nullptr && isView(*part.producer());
  };
  return node.as<Concat>() != nullptr && std::ranges::all_of(node.operands, isViewed);
}

/// Whether it gathers or scatters so few elements for each index that its thunk is slow.
bool picksShortRuns(const Node& node) {
  constexpr int64_t kShortRun = 16;
  const bool scatters =
      node.as<ScatterTuples>() != nullptr || node.as<ScatterElements>() != nullptr;
  if (!scatters && !isGather(node)) return false;
  const Dim work = codegen::workOf(node);
  // A group can't update its operand in place.
  if (scatters && constantOf(node.operand(0)) == nullptr &&
      producedBy<Broadcast>(node.operand(0)) == nullptr &&
      isAtMost(node.operand(0).count(), work) != 1) {
    return false;
  }
  return work.range().upper >= kWorthCompiling &&
         isAtMost(work, node.operand(1).count() * kShortRun) == 1 &&
         codegen::obstacleIn(node).empty();
}

bool canStream(const Node& node) {
  return (isElementwise(node) || isView(node) || isGather(node) || isReduction(node) ||
          joinsViews(node) || node.as<Iota>() != nullptr) &&
         codegen::obstacleIn(node).empty();
}

/// Whether its thunk would spend much of its time on being called.
bool isSmall(const Node& node) {
  constexpr int64_t kLittleWork = 2048;
  const auto isLittle = [](Dim work) {
    return work.isConstant() && work.constant() <= kLittleWork;
  };
  return node.regions.empty() && !node.results.empty() && codegen::obstacleIn(node).empty() &&
         isLittle(codegen::workOf(node)) && isLittle(node.result().count());
}

/// Nodes that become one Group, which runs where the last of them stood.
struct Members {
  Nodes nodes;
  int itemAxis = -1;
};

class Grouping {
 public:
  Grouping(const Graph& graph, NativeCoverage coverage)
      : isEverywhere_(coverage == NativeCoverage::Everywhere) {
    groupRegion(graph.body(), false);
  }

  bool isEmpty() const { return groups_.empty(); }
  const Members* groupOf(const Node& node) const {
    const auto found = groupsByNode_.find(&node);
    return found != groupsByNode_.end() ? found->second : nullptr;
  }
  /// Those that something outside the group uses.
  Values resultsOf(const Members& group) const {
    Values results;
    for (const Node* node : group.nodes) {
      for (const Value result : node->results) {
        const auto isOutside = [&](const Node* user) {
          return user == nullptr || groupOf(*user) != &group;
        };
        if (std::ranges::any_of(usersOf(result), isOutside)) results.push_back(result);
      }
    }
    return results;
  }

 private:
  /// In its own region. Null stands for the region's end.
  const Nodes& usersOf(Value value) const {
    static const Nodes kNone;
    const auto found = users_.find(value.id());
    return found != users_.end() ? found->second : kNone;
  }

  void groupRegion(const Region& region, bool isInLoop) {
    for (const auto& node : region.nodes) {
      positions_.emplace(node.get(), positions_.size());
      forEachUsedValue(*node, [&](Value value) {
        if (value.region() == &region) users_[value.id()].push_back(node.get());
      });
    }
    for (const Value result : region.results) {
      if (result.region() == &region) users_[result.id()].push_back(nullptr);
    }
    if (isInLoop || isEverywhere_) groupSmallRuns(region);
    for (auto next = region.nodes.rbegin(); next != region.nodes.rend(); ++next) {
      const Node& node = **next;
      if (groupOf(node) == nullptr &&
          (picksShortRuns(node) || (canStream(node) && !isView(node) && !joinsViews(node)))) {
        growStream(node);
      }
      const bool isLoop = node.as<Loop>() != nullptr;
      if (isLoop) {
        const codegen::LoopVerdict verdict = codegen::judgeLoop(node);
        if (verdict.obstacle.empty() && verdict.applies == 1) continue;
      }
      for (const auto& nested : node.regions) groupRegion(*nested, isInLoop || isLoop);
    }
  }

  /// A view of what comes from outside stays outside, and reaches the kernel as strides.
  void add(const Nodes& nodes, int itemAxis) {
    Members group{.itemAxis = itemAxis};
    std::unordered_set<const Node*> kept;
    size_t thunks = 0;
    for (const Node* node : nodes) {
      if (isView(*node) && !kept.contains(node->operand(0).producer())) continue;
      kept.insert(group.nodes.emplace_back(node));
      thunks += isView(*node) ? 0 : 1;
    }
    if (thunks == 0 || (thunks == 1 && !isEverywhere_ && !picksShortRuns(*nodes.back()))) return;
    const Members& added = groups_.emplace_back(std::move(group));
    for (const Node* node : added.nodes) groupsByNode_[node] = &added;
  }

  void groupSmallRuns(const Region& region) {
    Nodes run;
    const auto finish = [&] {
      // A view at the end would only be copied.
      while (!run.empty() && isView(*run.back())) run.pop_back();
      add(std::exchange(run, {}), -1);
    };
    for (const auto& node : region.nodes) {
      if (node->as<Constant>() != nullptr) continue;
      const bool joins = isSmall(*node);
      const auto isMadeInRun = [&](Value value) {
        return value && std::ranges::count(run, value.producer()) > 0;
      };
      // A large view or a check runs nothing, so the run may go on past it.
      const bool isIdle = isView(*node) || node->as<Check>() != nullptr;
      if (!joins && isIdle && std::ranges::none_of(node->operands, isMadeInRun)) continue;
      if (!joins || run.size() == kMostMembers) finish();
      if (joins) run.push_back(node.get());
    }
    finish();
  }

  /// Whether all that use the node are members, or could take it from the group's results.
  bool canMove(const Node& node, const std::unordered_set<const Node*>& members,
               const Node& last) const {
    return std::ranges::all_of(node.results, [&](Value result) {
      return std::ranges::all_of(usersOf(result), [&](const Node* user) {
        if (members.contains(user)) return true;
        return !isView(node) && (user == nullptr || positions_.at(user) > positions_.at(&last));
      });
    });
  }

  /// Whether the items of that axis are likely to make one long task: they are the columns of a
  /// narrow matrix, or a batch of unknown size.
  static bool isOneLongTask(const Candidates& candidates, size_t axis) {
    constexpr int64_t kFewColumns = 512;
    constexpr int64_t kLongTask = 32768;
    const codegen::ItemAxes& items = *candidates[axis];
    const int64_t most = items.items().range().upper;
    if (axis == 0) return !items.items().isConstant() && items.typicalItemSize() >= kLongTask;
    return axis + 1 == candidates.size() && most <= kFewColumns &&
           most * items.typicalItemSize() >= kLongTask;
  }

  /// Takes the node for every axis that admits it, and drops the other axes, unless that would
  /// leave only ones that are too short to share among threads.
  static bool narrow(Candidates& candidates, const Node& node) {
    constexpr int64_t kFewestItems = 4;
    const auto isLong = [](const std::optional<codegen::ItemAxes>& items) {
      return items && items->items().range().upper >= kFewestItems;
    };
    const auto suits = [&](const std::optional<codegen::ItemAxes>& items) {
      return isLong(items) && items->admits(node);
    };
    bool isShared = false;
    bool staysShared = false;
    for (size_t axis = 0; axis < candidates.size(); ++axis) {
      if (!isLong(candidates[axis]) || isOneLongTask(candidates, axis)) continue;
      isShared = true;
      staysShared = staysShared || suits(candidates[axis]);
    }
    if (std::ranges::none_of(candidates, suits) || isShared != staysShared) return false;
    for (std::optional<codegen::ItemAxes>& items : candidates) {
      suits(items) ? items->take(node) : items.reset();
    }
    return true;
  }

  void growStream(const Node& last) {
    if (codegen::workOf(last).range().upper < kWorthCompiling && !isEverywhere_) return;
    Candidates candidates = codegen::itemCandidates(last);
    std::unordered_set<const Node*> members;
    Nodes nodes;
    // The latest first, so that a node is judged after all of its users.
    std::map<size_t, const Node*, std::greater<>> producers;
    const auto join = [&](const Node& node) {
      members.insert(nodes.emplace_back(&node));
      for (const Value operand : node.operands) {
        const Node* producer = operand.producer();
        if (producer != nullptr && producer->parent == last.parent)
          producers.emplace(positions_.at(producer), producer);
      }
    };
    join(last);
    while (!producers.empty() && nodes.size() < kMostMembers) {
      const Node& node = *producers.extract(producers.begin()).mapped();
      if (groupOf(node) == nullptr && canStream(node) && canMove(node, members, last) &&
          narrow(candidates, node))
        join(node);
    }
    std::ranges::reverse(nodes);
    add(nodes, codegen::bestItemAxis(candidates));
  }

  bool isEverywhere_;
  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_map<uint32_t, Nodes> users_;
  std::deque<Members> groups_;
  std::unordered_map<const Node*, const Members*> groupsByNode_;
};

}  // namespace

Graph formGroups(Graph graph, NativeCoverage coverage) {
  const Grouping grouping(graph, coverage);
  if (grouping.isEmpty()) return graph;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const Members* group = grouping.groupOf(node);
    if (group == nullptr) return false;
    if (&node != group->nodes.back()) return true;
    Builder& b = rewriter.builder();
    const Values results = grouping.resultsOf(*group);
    Regions regions;
    regions.push_back(b.buildRegion({}, [&](const Values& /*none*/) {
      for (const Node* member : group->nodes) {
        b.setOrigin(member->origin);
        rewriter.copy(*member);
      }
      return rewriter.mapped(results);
    }));
    rewriter.replace(results, b.addNode(Group{group->itemAxis}, {}, std::move(regions)));
    return true;
  });
}

}  // namespace rlx::compiler
