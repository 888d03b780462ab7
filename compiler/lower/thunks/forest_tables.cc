#include "compiler/lower/thunks/forest_tables.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "compiler/error.h"
#include "compiler/lower/thunks/forest_keys.h"

namespace rlx::compiler {
namespace {

/// A cut costs a row a thirtieth of a step of a walk, so a sweep of these many takes about as long
/// as the walk through a tree of this size.
constexpr size_t kMostSweptLeaves = 200;
constexpr size_t kMostCuts = 400;
constexpr cpu::Vote kNoVote = {0, cpu::KeyedTree::kManyTargets, 1};

template <typename T>
uint32_t endOf(const std::vector<T>& table) {
  if (std::ssize(table) >= cpu::KeyedForest::kMostEntries) fail("its trees are too large");
  return static_cast<uint32_t>(table.size());
}

/// A tree's leaves from left to right, and the cuts between them.
class Sweep {
 public:
  Sweep(const ForestSpec& forest, const ForestKeys& keys) : forest_(forest), keys_(keys) {}

  /// False for a tree that is too large.
  bool add(size_t index, size_t depth = 0) {
    const TreeNodeSpec& node = forest_.nodes[index];
    if (std::max(leaves.size(), depth) >= kMostSweptLeaves) return false;
    if (node.test == TreeTest::Leaf) {
      leaves.push_back(index);
      return true;
    }
    const Decision decision = chainFrom(node);
    const int16_t from = nextLeaf();
    if (decision.tests.size() > kMostCuts || !add(decision.outside, depth + 1)) return false;
    for (const cpu::KeyTest& test : decision.tests) cuts.push_back({test, from, nextLeaf()});
    return cuts.size() <= kMostCuts && add(decision.inside, depth + 1);
  }

  std::vector<size_t> leaves;
  std::vector<cpu::SweptCut> cuts;

 private:
  int16_t nextLeaf() const {
    return static_cast<int16_t>(cpu::SweptCut::kFirstLeaf + leaves.size());
  }

  /// Converters spell a set of categories as a chain of tests that share one child.
  Decision chainFrom(const TreeNodeSpec& node) const {
    Decision chain = keys_.decisionOf(node);
    while (forest_.nodes[chain.outside].test != TreeTest::Leaf && chain.tests.size() <= kMostCuts) {
      const Decision next = keys_.decisionOf(forest_.nodes[chain.outside]);
      if (next.inside != chain.inside) break;
      chain.tests.insert(chain.tests.end(), next.tests.begin(), next.tests.end());
      chain.outside = next.outside;
    }
    return chain;
  }

  const ForestSpec& forest_;
  const ForestKeys& keys_;
};

class TableWriter {
 public:
  TableWriter(const TreeEnsemble& op, ElementType features, ForestTables& tables)
      : forest_(*op.forest),
        isSum_(op.reduction == Reduction::Sum),
        tables_(tables),
        keys_(forest_, features == ElementType::Float64, tables),
        placed_(forest_.nodes.size()) {}

  void addTree(size_t root) {
    cpu::KeyedTree tree;
    onlyTarget_.reset();
    if (Sweep sweep(forest_, keys_); sweep.add(root)) addSweep(sweep, tree);
    tree.root = endOf(tables_.nodes);
    tables_.nodes.emplace_back();
    write(tree.root, root);
    // Breadth first, so that the nodes which most rows visit lie together.
    for (; !waiting_.empty(); waiting_.pop_front()) writeChildren(waiting_.front());
    tree.target = onlyTarget_.value_or(cpu::KeyedTree::kManyTargets);
    tables_.trees.push_back(tree);
  }

 private:
  struct Placed {
    cpu::WalkedNode node;
    size_t tree;
  };
  struct Waiting {
    Decision decision;
    uint32_t children;  ///< Two for each test.
  };

  std::vector<cpu::Vote> votesOf(size_t leaf) const {
    std::vector<cpu::Vote> votes;
    for (const auto& [target, weight] : forest_.nodes[leaf].votes) {
      if (!isSum_ || weight != 0) votes.push_back({weight, static_cast<uint32_t>(target), 0});
    }
    if (votes.empty()) votes.push_back(kNoVote);
    votes.back().isLast = 1;
    return votes;
  }

  void noteTarget(uint32_t target) {
    onlyTarget_ = onlyTarget_.value_or(target) == target ? target : cpu::KeyedTree::kManyTargets;
  }

  void placeLeaf(size_t leaf, size_t leastRoom) {
    std::vector<cpu::Vote> votes = votesOf(leaf);
    if (votes.size() > 1) noteTarget(cpu::KeyedTree::kManyTargets);
    if (votes.front().target != kNoVote.target) noteTarget(votes.front().target);
    placed_[leaf] = {{.next = endOf(tables_.votes)}, tables_.trees.size()};
    votes.resize(std::max(votes.size(), leastRoom), kNoVote);
    tables_.votes.insert(tables_.votes.end(), votes.begin(), votes.end());
  }

  void addSweep(const Sweep& sweep, cpu::KeyedTree& tree) {
    constexpr size_t kMostPadding = 8;
    size_t most = 0;
    size_t total = 0;
    for (const size_t leaf : sweep.leaves) {
      most = std::max(most, votesOf(leaf).size());
      total += votesOf(leaf).size();
    }
    if (sweep.cuts.empty() || most * sweep.leaves.size() > kMostPadding * total) return;
    tree.firstCut = endOf(tables_.cuts);
    tree.cutCount = endOf(sweep.cuts);
    tree.firstVote = endOf(tables_.votes);
    tree.votesPerLeaf = static_cast<uint32_t>(most);
    tables_.cuts.insert(tables_.cuts.end(), sweep.cuts.begin(), sweep.cuts.end());
    for (const size_t leaf : sweep.leaves) placeLeaf(leaf, most);
  }

  /// A node that several lead to is written for each, but its children only once.
  void write(uint32_t place, size_t index) {
    const TreeNodeSpec& node = forest_.nodes[index];
    if (placed_[index]) {
      if (placed_[index]->tree != tables_.trees.size()) noteTarget(cpu::KeyedTree::kManyTargets);
    } else if (node.test == TreeTest::Leaf) {
      placeLeaf(index, 1);
    } else {
      const Waiting& added = waiting_.emplace_back(keys_.decisionOf(node), endOf(tables_.nodes));
      tables_.nodes.resize(tables_.nodes.size() + 2 * added.decision.tests.size());
      placed_[index] = {{added.decision.tests.front(), added.children}, tables_.trees.size()};
    }
    tables_.nodes[place] = placed_[index]->node;
  }

  void writeChildren(const Waiting& parent) {
    const auto& [tests, inside, outside] = parent.decision;
    uint32_t pair = parent.children;
    for (size_t next = 1; next < tests.size(); ++next, pair += 2) {
      tables_.nodes[pair] = {tests[next], pair + 2};
      write(pair + 1, inside);
    }
    write(pair, outside);
    write(pair + 1, inside);
  }

  const ForestSpec& forest_;
  bool isSum_;
  ForestTables& tables_;
  ForestKeys keys_;
  std::vector<std::optional<Placed>> placed_;
  std::deque<Waiting> waiting_;
  std::optional<uint32_t> onlyTarget_;  ///< Of the current tree's votes so far.
};

}  // namespace

ForestTables forestTables(const TreeEnsemble& op, ElementType features) {
  ForestTables tables;
  TableWriter writer(op, features, tables);
  for (const size_t root : op.forest->roots) writer.addTree(root);
  return tables;
}

}  // namespace rlx::compiler
