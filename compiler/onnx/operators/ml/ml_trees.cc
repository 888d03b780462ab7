// The three operators of ai.onnx.ml that hold ensembles of decision trees.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/ml/forest.h"
#include "compiler/onnx/operators/ml/ml.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// Numbered as in TreeEnsemble's aggregate_function.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

template <typename T>
std::vector<T> ofLength(std::vector<T> list, std::string_view name, size_t length) {
  if (list.size() != length)
    fail("its attribute \"{}\" has {} entries, not {}", name, list.size(), length);
  return list;
}

Extents integerColumn(const OnnxNode& node, std::string_view name, size_t length) {
  return ofLength(node.integers(name), name, length);
}

Extents missingColumn(const OnnxNode& node, size_t length) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  return node.integers(kName).empty() ? Extents(length, 0) : integerColumn(node, kName, length);
}

TreeTest testNamed(std::string_view name) {
  constexpr std::array<std::string_view, 6> kNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (name == "LEAF") return TreeTest::Leaf;
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("\"{}\" is not a known mode of a tree's node", name);
  return static_cast<TreeTest>(found - kNames.begin());
}

/// The form before opset 5, in which nodes have ids. The votes' attributes start with `voter`.
ForestSpec readNumberedTrees(const OnnxNode& node, std::string_view voter) {
  const Extents trees = node.integers("nodes_treeids");
  const size_t count = trees.size();
  const Extents ids = integerColumn(node, "nodes_nodeids", count);
  ForestSpec forest;
  std::map<std::pair<int64_t, int64_t>, size_t> places;
  for (size_t index = 0; index < count; ++index) {
    if (!places.emplace(std::pair(trees[index], ids[index]), index).second) {
      fail("tree {} has two nodes {}", trees[index], ids[index]);
    }
  }
  const auto placeOf = [&](int64_t tree, int64_t id) {
    const auto found = places.find({tree, id});
    if (found == places.end()) fail("tree {} has no node {}", tree, id);
    return found->second;
  };
  const std::vector<std::string> modes = ofLength(node.words("nodes_modes"), "nodes_modes", count);
  const std::vector<double> thresholds =
      ofLength(numbersOf(node, "nodes_values"), "nodes_values", count);
  const Extents features = integerColumn(node, "nodes_featureids", count);
  const Extents whenTrue = integerColumn(node, "nodes_truenodeids", count);
  const Extents whenFalse = integerColumn(node, "nodes_falsenodeids", count);
  const Extents missing = missingColumn(node, count);
  std::set<int64_t> rootedTrees;
  forest.nodes.resize(count);
  for (size_t index = 0; index < count; ++index) {
    if (rootedTrees.insert(trees[index]).second) forest.roots.push_back(index);
    const TreeTest test = testNamed(modes[index]);
    if (test == TreeTest::Leaf) continue;
    forest.nodes[index] = {test,
                           features[index],
                           {thresholds[index]},
                           missing[index] != 0,
                           placeOf(trees[index], whenTrue[index]),
                           placeOf(trees[index], whenFalse[index]),
                           {}};
  }

  const std::vector<double> weights = numbersOf(node, text("{}_weights", voter));
  const Extents voteTrees = integerColumn(node, text("{}_treeids", voter), weights.size());
  const Extents voteNodes = integerColumn(node, text("{}_nodeids", voter), weights.size());
  const Extents targets = integerColumn(node, text("{}_ids", voter), weights.size());
  for (size_t vote = 0; vote < weights.size(); ++vote) {
    forest.nodes[placeOf(voteTrees[vote], voteNodes[vote])].votes.emplace_back(targets[vote],
                                                                               weights[vote]);
  }
  return forest;
}

/// The members of each Member test in turn. A NaN ends each set.
void readMembers(const OnnxNode& node, ForestSpec& forest) {
  const std::vector<double> members = node.has("membership_values")
                                          ? node.tensor("membership_values").doubles()
                                          : std::vector<double>();
  auto next = members.begin();
  for (TreeNodeSpec& one : forest.nodes) {
    if (one.test != TreeTest::Member) continue;
    if (next == members.end()) fail("its membership_values has too few sets");
    const auto end =
        std::find_if(next, members.end(), [](double member) { return std::isnan(member); });
    one.thresholds.assign(next, end);
    if (next == end) one.thresholds = {*end};  // Nothing equals NaN.
    next = end == members.end() ? end : end + 1;
  }
}

/// The form of opset 5, with tests and leaves in lists of their own.
ForestSpec readListedTrees(const OnnxNode& node) {
  const Extents modes = node.tensor("nodes_modes").integers();
  const size_t count = modes.size();
  const std::vector<double> weights = node.tensor("leaf_weights").doubles();
  const auto placeOf = [&](int64_t id, bool isLeaf) {
    if (id < 0 || std::cmp_greater_equal(id, isLeaf ? weights.size() : count)) {
      fail("it has no {} {}", isLeaf ? "leaf" : "node", id);
    }
    return static_cast<size_t>(id) + (isLeaf ? count : 0);
  };
  const auto children = [&](std::string_view side) {
    const Extents ids = integerColumn(node, text("nodes_{}nodeids", side), count);
    const Extents areLeaves = integerColumn(node, text("nodes_{}leafs", side), count);
    std::vector<size_t> places(count);
    for (size_t index = 0; index < count; ++index)
      places[index] = placeOf(ids[index], areLeaves[index] != 0);
    return places;
  };
  const std::vector<size_t> whenTrue = children("true");
  const std::vector<size_t> whenFalse = children("false");
  const std::vector<double> splits =
      ofLength(node.tensor("nodes_splits").doubles(), "nodes_splits", count);
  const Extents features = integerColumn(node, "nodes_featureids", count);
  const Extents missing = missingColumn(node, count);
  ForestSpec forest;
  for (size_t index = 0; index < count; ++index) {
    if (modes[index] < 0 || modes[index] > static_cast<int64_t>(TreeTest::Member)) {
      fail("{} is not a known mode of a tree's node", modes[index]);
    }
    forest.nodes.push_back({static_cast<TreeTest>(modes[index]),
                            features[index],
                            {splits[index]},
                            missing[index] != 0,
                            whenTrue[index],
                            whenFalse[index],
                            {}});
  }
  const Extents targets = integerColumn(node, "leaf_targetids", weights.size());
  for (size_t leaf = 0; leaf < weights.size(); ++leaf) {
    forest.nodes.emplace_back().votes = {{targets[leaf], weights[leaf]}};
  }
  for (const int64_t root : node.integers("tree_roots"))
    forest.roots.push_back(placeOf(root, false));
  readMembers(node, forest);
  return forest;
}

Term aggregated(const OnnxNode& node, Builder& b, ForestSpec forest, Aggregate how,
                int64_t targets) {
  Reduction reduction = Reduction::Sum;
  if (how == Aggregate::Min) reduction = Reduction::Min;
  if (how == Aggregate::Max) reduction = Reduction::Max;
  const auto trees = static_cast<double>(forest.roots.size());
  const Term scores(b, scoreTrees(b, rowsOf(node, b), std::move(forest), reduction, targets));
  return how == Aggregate::Average ? scores / trees : scores;
}

Term plusBase(Term scores, const std::vector<double>& base) {
  Builder& b = scores.builder();
  return base.empty() ? scores
                      : scores + broadcastTo(b, realVector(b, base), scores.value().shape());
}

Value importTreeEnsemble(const OnnxNode& node, Builder& b) {
  const auto numbered = [&]<typename Enum>(std::string_view name, Enum fallback, Enum last) {
    const int64_t number = node.integer(name, static_cast<int64_t>(fallback));
    if (number < 0 || number > static_cast<int64_t>(last))
      fail("{} is not a known {}", number, name);
    return static_cast<Enum>(number);
  };
  const Term scores = aggregated(node, b, readListedTrees(node),
                                 numbered("aggregate_function", Aggregate::Sum, Aggregate::Max),
                                 node.integer("n_targets", 1));
  return transformed(scores, numbered("post_transform", PostTransform::None, PostTransform::Probit))
      .as(node.input(0).element());
}

Value importTreeEnsembleRegressor(const OnnxNode& node, Builder& b) {
  const auto how = node.choice<Aggregate>("aggregate_function", {{"SUM", Aggregate::Sum},
                                                                 {"AVERAGE", Aggregate::Average},
                                                                 {"MIN", Aggregate::Min},
                                                                 {"MAX", Aggregate::Max}});
  const Term scores =
      aggregated(node, b, readNumberedTrees(node, "target"), how, node.integer("n_targets", 1));
  return transformed(plusBase(scores, numbersOf(node, "base_values")), postTransformOf(node))
      .as(ElementType::Float32);
}

Values importTreeEnsembleClassifier(const OnnxNode& node, Builder& b) {
  constexpr std::string_view kLabels = "classlabels_int64s";
  const int64_t classes = classCount(node, kLabels);
  Term scores = aggregated(node, b, readNumberedTrees(node, "class"), Aggregate::Sum, classes);
  std::vector<double> base = numbersOf(node, "base_values");
  const Extents ids = node.integers("class_ids");
  if (classes == 2 && !ids.empty() && std::ranges::min(ids) == std::ranges::max(ids)) {
    // Exporters give two classes one score, of the second: a probability, or else a margin.
    if (base.size() == 2) base = {base[1]};
    const Term second = plusBase({b, sliceAxis(b, scores, 1, ids.front(), 1)}, base);
    const bool isProbability = std::ranges::min(numbersOf(node, "class_weights")) >= 0 &&
                               postTransformOf(node) != PostTransform::Logistic;
    scores = isProbability ? Term(b, concat(b, {1 - second, second}, 1)) : bothSides(second);
  } else {
    scores = plusBase(scores, base);
  }
  // Ranked as they are presented, so that scores which tie in float32 tie here too.
  return classify(node, kLabels, scores.as(ElementType::Float32), scores);
}

}  // namespace

OperatorTable mlTreeOperators() {
  return {
      {kMlDomain, "TreeEnsemble", importTreeEnsemble},
      {kMlDomain, "TreeEnsembleClassifier", importTreeEnsembleClassifier},
      {kMlDomain, "TreeEnsembleRegressor", importTreeEnsembleRegressor},
  };
}

}  // namespace rlx::compiler
