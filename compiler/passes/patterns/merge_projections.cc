#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <unordered_map>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/patterns/passes.h"

namespace rlx::compiler {
namespace {

/// Queries, keys and values. More would keep results alive long before they are needed, as when
/// every layer of a decoder projects the encoder's output.
constexpr size_t kMaxMerged = 3;

struct Projection {
  const Node* product;
  const Node* last;  ///< The addition of a bias, or else the product.
  const Tensor* bias = nullptr;
};
using Group = std::vector<Projection>;

bool multipliesByWeights(const Node& node) {
  return node.as<MatMul>() != nullptr && constantOf(node.operands[1]) != nullptr;
}

using WeightsKey = std::pair<const Region*, const std::byte*>;

WeightsKey weightsKeyOf(const Node& product) {
  return {product.parent, constantOf(product.operands[1])->data()};
}

class Grouping {
 public:
  explicit Grouping(const Graph& graph) : uses_(graph) {
    forEachNode(graph.body(), [&](const Node& node) {
      if (multipliesByWeights(node)) ++productsByWeights_[weightsKeyOf(node)];
    });
    std::map<std::pair<const Region*, uint32_t>, Group*> openGroups;
    forEachNode(graph.body(), [&](const Node& node) {
      const std::optional<Projection> projection = projectionAt(node);
      if (!projection) return;
      Group*& group = openGroups[{node.parent, node.operands[0].id()}];
      if (group == nullptr || group->size() == kMaxMerged) group = &groups_.emplace_back();
      group->push_back(*projection);
      groupsByNode_[projection->product] = groupsByNode_[projection->last] = group;
    });
  }

  const Group* groupOf(const Node& node) const {
    const auto found = groupsByNode_.find(&node);
    return found != groupsByNode_.end() && found->second->size() > 1 ? found->second : nullptr;
  }

 private:
  /// Only a product that is split into heads next: any other step is better off in its epilogue.
  /// Weights that several products of a region share might be stored once for each.
  std::optional<Projection> projectionAt(const Node& node) const {
    if (!multipliesByWeights(node) || node.operands.size() != 2) return {};
    const Value weights = node.operands[1];
    if (weights.count() == 0 || weights.count() != weights.dim(-2) * weights.dim(-1) ||
        productsByWeights_.at(weightsKeyOf(node)) != 1) {
      return {};
    }
    Projection projection{&node, &node};
    const Node* user = uses_.soleUser(node.result());
    if (user != nullptr && user->as<Elementwise>() != nullptr &&
        appliedBy(user->result(), Function::Add) != nullptr) {
      const Value bias = user->operands[user->operands[0] == node.result() ? 1 : 0];
      if (constantOf(bias) == nullptr || bias.count() != bias.dim(-1) ||
          bias.dim(-1) != weights.dim(-1)) {
        return {};
      }
      projection = {&node, user, constantOf(bias)};
      user = uses_.soleUser(user->result());
    }
    const bool splitsHeads = user != nullptr && user->as<Reshape>() != nullptr &&
                             user->result().rank() > 0 && user->result().dim(-1) != weights.dim(-1);
    if (!splitsHeads) return {};
    return projection;
  }

  Uses uses_;
  std::map<WeightsKey, int> productsByWeights_;
  std::deque<Group> groups_;
  std::unordered_map<const Node*, const Group*> groupsByNode_;
};

/// Joined weights by the identities of their parts, so that branches keep sharing them.
using JoinedWeights = std::unordered_map<std::string, Tensor>;

Value joinWeights(Builder& b, const Values& parts, JoinedWeights& known) {
  std::string key;
  for (const Value part : parts) key += constantOf(part)->identity();
  if (const auto found = known.find(key); found != known.end()) return constant(b, found->second);
  const Value joined = concat(b, parts, -1);
  if (const Tensor* tensor = constantOf(joined)) known.emplace(key, *tensor);
  return joined;
}

void mergeGroup(Rewriter& rewriter, const Group& group, JoinedWeights& known) {
  Builder& b = rewriter.builder();
  Values weights;
  Values biases;
  for (const Projection& projection : group) {
    const Tensor& matrix = *constantOf(projection.product->operands[1]);
    const int64_t columns = matrix.shape().back();
    weights.push_back(constant(b, matrix));
    biases.push_back(constant(b, projection.bias != nullptr
                                     ? projection.bias->reshaped({columns})
                                     : Tensor::allocate(matrix.type(), {columns})));
  }
  const Value x = rewriter.mapped(group.front().product->operands[0]);
  Value merged = b.add(MatMul{}, {x, joinWeights(b, weights, known)});
  if (std::ranges::any_of(group, [](const Projection& one) { return one.bias != nullptr; })) {
    merged = add(b, merged, concat(b, biases, 0));
  }
  Dim start = 0;
  for (const Projection& projection : group) {
    const Value result = projection.last->result();
    rewriter.replace(result, sliceAxis(b, merged, -1, start, result.dim(-1)));
    start = start + result.dim(-1);
  }
}

}  // namespace

Graph mergeProjections(Graph graph) {
  if (!has<Reshape>(graph)) return graph;
  const Grouping grouping(graph);
  JoinedWeights known;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const Group* group = grouping.groupOf(node);
    if (group != nullptr && &node == group->front().product) mergeGroup(rewriter, *group, known);
    return group != nullptr;
  });
}

}  // namespace rlx::compiler
