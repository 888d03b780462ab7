#include "compiler/passes/expand_quantization.h"

#include "compiler/ir/ops/quantization.h"

namespace rlx::compiler {

bool hasQuantizationSteps(const Graph& graph) {
  bool found = false;
  forEachNode(graph.body(), [&](const Node& node) { found = found || isQuantizationStep(node); });
  return found;
}

bool expandStep(Rewriter& rewriter, const Node& node) {
  if (!isQuantizationStep(node)) return false;
  rewriter.replace(node.results, expandQuantizationStep(rewriter.builder(), node,
                                                        rewriter.mapped(node.operands)));
  return true;
}

Graph expandQuantization(Graph graph, const CompileOptions& /*options*/) {
  if (!hasQuantizationSteps(graph)) return graph;
  return Rewriter::rewrite(graph, expandStep);
}

}  // namespace rlx::compiler
