#include "compiler/passes/patterns/function_rules.h"
#include "compiler/passes/patterns/passes.h"
#include "compiler/passes/simplify/whole_scatter.h"

namespace rlx::compiler {

Graph recognizeFunctions(Graph graph) {
  return Rewriter::rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    if (scattersEverything(node)) {
      rewriter.replace(node.result(), rewriter.mapped(node.operands[2]));
      return true;
    }
    if (node.as<Elementwise>() == nullptr || !isFloat(node.result().element())) return false;
    for (const auto rule : {matchNorm, matchNormRow, matchSoftmax, matchGelu, matchSigmoid,
                            matchSilu, matchSoftplus, matchRotation}) {
      if (const Value simpler = rule(rewriter, node)) {
        rewriter.replace(node.result(), simpler);
        return true;
      }
    }
    return false;
  });
}

}  // namespace rlx::compiler
