#include <algorithm>
#include <optional>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/tabular/lookup.h"
#include "compiler/ir/ops/trees.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/tabular/passes.h"

namespace rlx::compiler {
namespace {

bool isLoneTree(const Node& node) {
  const auto* op = node.as<TreeEnsemble>();
  return op != nullptr && op->forest->roots.size() == 1 && op->targets == 1 &&
         op->reduction == Reduction::Sum;
}

/// A value with one element for each row, which depends only on the leaf that the row reaches.
struct LeafFunction {
  const Node* tree;
  Tensor table;  ///< For each leaf, in the order of the tree's nodes.
};

LeafFunction ownVotes(const Node& tree) {
  std::vector<double> sums;
  for (const TreeNodeSpec& node : tree.as<TreeEnsemble>()->forest->nodes) {
    if (node.test != TreeTest::Leaf) continue;
    sums.push_back(0);
    for (const auto& [target, weight] : node.votes) sums.back() += weight;
  }
  return {&tree, Tensor::fromDoubles(ElementType::Float64, {std::ssize(sums)}, sums)};
}

void addTree(const LeafFunction& term, ForestSpec& forest) {
  const ForestSpec& tree = *term.tree->as<TreeEnsemble>()->forest;
  const size_t start = forest.nodes.size();
  const std::vector<double> weights = term.table.doubles();
  auto weight = weights.begin();
  forest.roots.push_back(start + tree.roots.front());
  for (TreeNodeSpec node : tree.nodes) {
    node.whenTrue += start;
    node.whenFalse += start;
    if (node.test == TreeTest::Leaf) node.votes = {{0, *weight++}};
    forest.nodes.push_back(std::move(node));
  }
}

class Merger {
 public:
  explicit Merger(const Graph& graph)
      : graph_(graph), uses_(graph), functions_(graph.valueCount()), sums_(graph.valueCount()) {
    forEachNode(graph.body(), [&](const Node& node) {
      if (node.results.size() != 1) return;
      std::optional<LeafFunction>& function = functions_[node.result().id()];
      function = isLoneTree(node) ? ownVotes(node) : tabulated(node);
      if (!function) noteSum(node);
    });
  }

  bool rewrite(Rewriter& rewriter, const Node& node) const {
    if (node.results.size() != 1) return false;
    const Sum& sum = sums_[node.result().id()];
    if (!sum.features || sum.isPart) return false;
    auto forest = std::make_shared<ForestSpec>();
    for (Values pending = {node.result()}; !pending.empty();) {
      const Value term = pending.back();
      pending.pop_back();
      if (const std::optional<LeafFunction>& function = functions_[term.id()]) {
        addTree(*function, *forest);
      } else {
        pending.insert(pending.end(), {term.producer()->operand(1), term.producer()->operand(0)});
      }
    }
    Builder& b = rewriter.builder();
    const Value scores =
        b.add(TreeEnsemble{forest, Reduction::Sum, 1}, {rewriter.mapped(sum.features)});
    rewriter.replace(node.result(), cast(b, scores, node.result().element()));
    return true;
  }

 private:
  struct Sum {
    Value features;       ///< That all of its trees read. Null for a value that is no such sum.
    bool isPart = false;  ///< Of a larger one, which alone uses it.
  };

  std::optional<LeafFunction> tabulated(const Node& node) const {
    if (node.as<Reshape>() != nullptr) return functions_[node.operand(0).id()];
    const bool isElementwise = node.as<Elementwise>() != nullptr;
    const bool readsTable = node.as<Gather>() != nullptr && node.operand(0).rank() == 1 &&
                            constantOf(node.operand(0)) != nullptr;
    if (!isElementwise && !readsTable && node.as<Lookup>() == nullptr) return {};
    const Node* tree = nullptr;
    std::vector<std::optional<Tensor>> tensors;
    for (const Value operand : node.operands) {
      if (const Tensor* tensor = constantOf(operand)) {
        if (isElementwise && tensor->count() != 1) return {};
        tensors.emplace_back(tensor->reshaped({tensor->count()}));
        continue;
      }
      const std::optional<LeafFunction>& function = functions_[operand.id()];
      if (!function || (tree != nullptr && tree != function->tree) ||
          operand.shape() != node.result().shape()) {
        return {};
      }
      tree = function->tree;
      tensors.emplace_back(function->table);
    }
    if (tree == nullptr) return {};
    // It is empty where some leaf would fail a run, which only the rows that reach it may do.
    const auto tables = graph_.evaluator()(node.op, tensors, graph_.dims());
    if (!tables) return {};
    return LeafFunction{tree, tables->front()};
  }

  void noteSum(const Node& node) {
    const Value result = node.result();
    if (appliedBy(result, Function::Add) == nullptr || !isFloat(result.element())) return;
    const auto featuresOf = [&](Value term) {
      if (term.shape() != result.shape()) return Value();
      if (const auto& function = functions_[term.id()]) return function->tree->operand(0);
      return uses_.users(term).size() == 1 && uses_.soleUser(term) == &node
                 ? sums_[term.id()].features
                 : Value();
    };
    const Value features = featuresOf(node.operand(0));
    if (!features || features != featuresOf(node.operand(1))) return;
    sums_[result.id()].features = features;
    for (const Value term : node.operands) sums_[term.id()].isPart = true;
  }

  const Graph& graph_;
  Uses uses_;
  /// These are by the ids of values.
  std::vector<std::optional<LeafFunction>> functions_;
  std::vector<Sum> sums_;
};

}  // namespace

Graph mergeTrees(Graph graph) {
  int64_t trees = 0;
  forEachNode(graph.body(), [&](const Node& node) { trees += isLoneTree(node) ? 1 : 0; });
  if (trees < 2) return graph;
  const Merger merger(graph);
  return Rewriter::rewrite(graph, std::bind_front(&Merger::rewrite, &merger));
}

}  // namespace rlx::compiler
