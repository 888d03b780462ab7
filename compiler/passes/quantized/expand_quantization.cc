#include "compiler/passes/quantized/expand_quantization.h"

#include "compiler/ir/ops/quantization.h"
#include "compiler/passes/quantized/passes.h"

namespace rlx::compiler {

bool hasQuantizationSteps(const Graph& graph) {
  bool found = false;
  forEachNode(graph.body(), [&](const Node& node) { found = found || isQuantizationStep(node); });
  return found;
}

Graph replaceResults(const Graph& graph, Value (*rule)(Rewriter& rewriter, const Node& node)) {
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const Value result = node.results.size() == 1 ? rule(rewriter, node) : Value();
    if (result) rewriter.replace(node.result(), result);
    return static_cast<bool>(result);
  });
}

bool expandStep(Rewriter& rewriter, const Node& node) {
  if (!isQuantizationStep(node)) return false;
  rewriter.replace(node.results, expandQuantizationStep(rewriter.builder(), node,
                                                        rewriter.mapped(node.operands)));
  return true;
}

Graph expandQuantization(Graph graph) {
  if (!hasQuantizationSteps(graph)) return graph;
  return Rewriter::rewrite(graph, expandStep);
}

}  // namespace rlx::compiler
