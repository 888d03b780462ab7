#include <algorithm>
#include <unordered_set>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/rewriter.h"

namespace rlx::compiler {
namespace {

class Liveness {
 public:
  explicit Liveness(const Graph& graph) : isLive_(graph.valueCount()) {}

  /// Walks backwards, so that a node's users have been judged before it is.
  void prune(Region& region) {
    for (const Value result : region.results) isLive_[result.id()] = true;
    for (auto next = region.nodes.rbegin(); next != region.nodes.rend(); ++next) {
      if (isNeeded(**next)) {
        keep(**next);
      } else {
        next->reset();
      }
    }
    std::erase(region.nodes, nullptr);
  }

 private:
  bool isNeeded(const Node& node) const {
    return std::ranges::any_of(node.results, [&](Value result) { return isLive_[result.id()]; }) ||
           std::ranges::any_of(node.op.definedSymbols(),
                               [&](Dim symbol) { return symbols_.contains(symbol); }) ||
           node.as<Check>() != nullptr || effectOf(node) == Effect::Observable;
  }

  void keep(Node& node) {
    for (const auto& nested : node.regions) prune(*nested);
    for (const Value operand : node.operands) {
      if (operand) isLive_[operand.id()] = true;
    }
    forEachUsedSymbol(node, [&](Dim symbol) { symbols_.insert(symbol); });
  }

  std::vector<bool> isLive_;
  std::unordered_set<Dim, DimHash> symbols_;
};

}  // namespace

void removeDeadCode(Graph& graph) {
  Liveness(graph).prune(graph.body());
}

}  // namespace rlx::compiler
