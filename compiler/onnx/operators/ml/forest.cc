#include "compiler/onnx/operators/ml/forest.h"

#include <algorithm>
#include <limits>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/indexing.h"

namespace rlx::compiler {
namespace {

constexpr int64_t kMaxIndex = std::numeric_limits<int32_t>::max();

void refuseCycles(const ForestSpec& forest) {
  std::vector<size_t> parents(forest.nodes.size());
  for (const TreeNodeSpec& node : forest.nodes) {
    if (node.test == TreeTest::Leaf) continue;
    ++parents[node.whenTrue];
    ++parents[node.whenFalse];
  }
  std::vector<size_t> freed;
  for (size_t index = 0; index < parents.size(); ++index) {
    if (parents[index] == 0) freed.push_back(index);
  }
  for (size_t next = 0; next < freed.size(); ++next) {
    const TreeNodeSpec& node = forest.nodes[freed[next]];
    if (node.test == TreeTest::Leaf) continue;
    for (const size_t child : {node.whenFalse, node.whenTrue}) {
      if (--parents[child] == 0) freed.push_back(child);
    }
  }
  if (freed.size() != forest.nodes.size()) fail("a tree has a cycle");
}

/// Where x is a choice of another matrix's columns, the trees read those where they lie.
Value withoutGather(Value x, ForestSpec& forest) {
  const auto* op = producedBy<Gather>(x);
  if (op == nullptr || op->axis != 1) return x;
  const Value source = x.producer()->operand(0);
  const Tensor* indices = constantOf(x.producer()->operand(1));
  if (indices == nullptr || source.rank() != 2 || !source.dim(1).isConstant()) return x;
  const Extents columns = indices->integers();
  const int64_t width = std::min(source.dim(1).constant(), kMaxIndex);
  if (std::ranges::any_of(columns, [&](int64_t column) { return column < 0 || column >= width; })) {
    return x;
  }
  for (TreeNodeSpec& node : forest.nodes) node.feature = columns[node.feature];
  return source;
}

}  // namespace

Value scoreTrees(Builder& b, Value x, ForestSpec forest, Reduction reduction, int64_t targets) {
  if (forest.roots.empty()) fail("it has no trees");
  if (targets < 1 || targets > kMaxIndex) fail("it has {} targets", targets);
  refuseCycles(forest);
  int64_t lastFeature = 0;
  for (const TreeNodeSpec& node : forest.nodes) {
    if (node.feature < 0 || node.feature > kMaxIndex) fail("a node tests feature {}", node.feature);
    lastFeature = std::max(lastFeature, node.feature);
    for (const auto& [target, weight] : node.votes) {
      if (target < 0 || target >= targets)
        fail("a leaf votes for target {} of {}", target, targets);
    }
  }
  b.require(isLess(lastFeature, x.dim(1)), "a node tests feature {}, but the input has only {}",
            {lastFeature, x.dim(1)});
  const Value features = asReal(b, withoutGather(x, forest));
  const TreeEnsemble op{std::make_shared<ForestSpec>(std::move(forest)), reduction, targets};
  const Term scores(b, b.add(op, {features}));
  if (reduction == Reduction::Sum) return scores;
  return choose(scores.apply(Function::IsNan), scores.like(0), scores);
}

}  // namespace rlx::compiler
