#include "compiler/onnx/operators/ml/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/error.h"
#include "compiler/onnx/operators/ml/ml.h"
#include "kernels/cpu/trees/forest.h"

namespace rlx::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kMaxIndex = std::numeric_limits<int32_t>::max();

/// The nodes, each before its children and close to them.
std::vector<size_t> parentsFirst(const ForestSpec& forest) {
  std::vector<size_t> parents(forest.nodes.size());
  for (const TreeNodeSpec& node : forest.nodes) {
    if (node.test == TreeTest::Leaf) continue;
    ++parents[node.whenTrue];
    ++parents[node.whenFalse];
  }
  std::vector<size_t> ready;
  for (size_t index = parents.size(); index-- > 0;) {
    if (parents[index] == 0) ready.push_back(index);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.back());
    ready.pop_back();
    const TreeNodeSpec& node = forest.nodes[order.back()];
    if (node.test == TreeTest::Leaf) continue;
    for (const size_t child : {node.whenFalse, node.whenTrue}) {
      if (--parents[child] == 0) ready.push_back(child);
    }
  }
  if (order.size() != forest.nodes.size()) fail("a tree has a cycle");
  return order;
}

/// The least and the greatest value that pass the test; for NotEqual, that fail it.
std::pair<double, double> intervalOf(TreeTest test, double threshold) {
  const auto past = [&](double limit) {
    return threshold == limit ? std::numeric_limits<double>::quiet_NaN()
                              : std::nextafter(threshold, limit);
  };
  switch (test) {
    case TreeTest::AtMost: return {-kInfinity, threshold};
    case TreeTest::Less: return {-kInfinity, past(-kInfinity)};
    case TreeTest::AtLeast: return {threshold, kInfinity};
    case TreeTest::Greater: return {past(kInfinity), kInfinity};
    default: return {threshold, threshold};
  }
}

struct Tables {
  std::vector<cpu::TreeNode> nodes;
  Extents voteStarts;
  Extents voteTargets;
  std::vector<double> voteWeights;

  void addLeaf(const TreeNodeSpec& leaf) {
    const auto own = static_cast<uint32_t>(nodes.size());
    nodes.push_back({0, 0, 0, {own, own, own}});
    voteStarts.push_back(std::ssize(voteTargets));
    for (const auto& [target, weight] : leaf.votes) {
      voteTargets.push_back(target);
      voteWeights.push_back(weight);
    }
  }

  /// A test of membership becomes a chain, with a node for each member.
  void addTest(const TreeNodeSpec& node, uint32_t whenTrue, uint32_t whenFalse) {
    const bool isNegated = node.test == TreeTest::NotEqual;
    const uint32_t missing = node.missingIsTrue || isNegated ? whenTrue : whenFalse;
    if (isNegated) std::swap(whenTrue, whenFalse);
    for (size_t index = 0; index < node.thresholds.size(); ++index) {
      const auto [lowest, highest] = intervalOf(node.test, node.thresholds[index]);
      const bool isLast = index + 1 == node.thresholds.size();
      const uint32_t outside = isLast ? whenFalse : static_cast<uint32_t>(nodes.size() + 1);
      nodes.push_back(
          {lowest, highest, static_cast<uint32_t>(node.feature), {outside, whenTrue, missing}});
      voteStarts.push_back(std::ssize(voteTargets));
    }
  }
};

}  // namespace

Value scoreTrees(Builder& b, Value x, const ForestSpec& forest, TreeEnsemble op) {
  if (forest.roots.empty()) fail("it has no trees");
  if (op.targets < 1 || op.targets > kMaxIndex) fail("it has {} targets", op.targets);
  const std::vector<size_t> order = parentsFirst(forest);
  std::vector<uint32_t> places(order.size());
  size_t place = 0;
  int64_t lastFeature = 0;
  for (const size_t index : order) {
    const TreeNodeSpec& node = forest.nodes[index];
    places[index] = static_cast<uint32_t>(place);
    place += std::max<size_t>(1, node.thresholds.size());
    if (node.feature < 0 || node.feature > kMaxIndex) fail("a node tests feature {}", node.feature);
    lastFeature = std::max(lastFeature, node.feature);
  }
  b.require(isLess(lastFeature, x.dim(1)), "a node tests feature {}, but the input has only {}",
            {lastFeature, x.dim(1)});
  Tables tables;
  for (const size_t index : order) {
    const TreeNodeSpec& node = forest.nodes[index];
    if (node.test == TreeTest::Leaf) {
      tables.addLeaf(node);
    } else {
      tables.addTest(node, places[node.whenTrue], places[node.whenFalse]);
    }
  }
  tables.voteStarts.push_back(std::ssize(tables.voteTargets));
  for (const int64_t target : tables.voteTargets) {
    if (target < 0 || target >= op.targets)
      fail("a leaf votes for target {} of {}", target, op.targets);
  }
  Extents roots;
  for (const size_t root : forest.roots) roots.push_back(places[root]);

  const Extents words = {std::ssize(tables.nodes), sizeof(cpu::TreeNode) / sizeof(int64_t)};
  const auto indices = [&](const Extents& list) {
    return integerVector(b, list).as(ElementType::Int32);
  };
  const Term scores(
      b, b.add(op, {x, constant(b, Tensor::copyOf(ElementType::Int64, words, tables.nodes.data())),
                    indices(roots), indices(tables.voteStarts), indices(tables.voteTargets),
                    realVector(b, tables.voteWeights)}));
  if (op.reduction == Reduction::Sum) return scores;
  return choose(scores.apply(Function::IsNan), scores.like(0), scores);
}

}  // namespace rlx::compiler
