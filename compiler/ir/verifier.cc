#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : isVisible_(graph.valueCount()) {
    for (const Value input : graph.body().parameters) {
      for (const Dim extent : input.shape()) {
        if (!extent.isConstant() && !extent.isSymbol()) fail("an input's extent is a formula");
        symbols_.insert(extent);
      }
    }
    for (const GraphInput& input : graph.info.inputs) {
      if (input.presence) symbols_.insert(*input.presence);
    }
  }

  void verifyRegion(const Region& region) {
    Shape defined;
    setVisible(region.parameters, true);
    for (const auto& node : region.nodes) {
      for (const Dim symbol : node->op.definedSymbols()) {
        if (!symbols_.insert(symbol).second) fail("symbol {} is defined twice", symbol.text());
        defined.push_back(symbol);
      }
      try {
        verifyNode(*node, region);
      } catch (const CompileError& error) {
        fail("{} of {}: {}", node->op.name(), node->origin->text(), error.what());
      }
      setVisible(node->results, true);
    }
    for (const Value result : region.results) requireVisible(result);

    setVisible(region.parameters, false);
    for (const auto& node : region.nodes) setVisible(node->results, false);
    for (const Dim symbol : defined) symbols_.erase(symbol);
  }

 private:
  void verifyNode(const Node& node, const Region& region) {
    if (node.parent != &region) fail("it belongs to another region");
    for (const Value operand : node.operands) {
      if (operand) requireVisible(operand);
    }
    forEachUsedSymbol(node, [&](Dim symbol) {
      if (!symbols_.contains(symbol)) fail("symbol {} is not defined here", symbol.text());
    });
    for (const auto& nested : node.regions) verifyRegion(*nested);
    TypeRule rule(node.operands, node.regions);
    if (node.op.infer(rule) != typesOf(node.results)) fail("its types are not those of its rule");
  }

  void requireVisible(Value value) const {
    if (!value || value.id() >= isVisible_.size() || !isVisible_[value.id()]) {
      fail("a value is used where it is not defined");
    }
  }

  void setVisible(const Values& values, bool visible) {
    for (const Value value : values) isVisible_[value.id()] = visible;
  }

  std::vector<bool> isVisible_;
  std::unordered_set<Dim, DimHash> symbols_;
};

}  // namespace

void verify(const Graph& graph) {
  if (graph.info.inputs.size() != graph.body().parameters.size() ||
      graph.info.outputs.size() != graph.body().results.size()) {
    fail("the graph's names don't match its inputs and outputs");
  }
  Verifier(graph).verifyRegion(graph.body());
}

}  // namespace rlx::compiler
