#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/device/passes.h"

namespace rlx::compiler {

Graph expandOuterProducts(Graph graph) {
  return Rewriter::rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    if (node.as<MatMul>() == nullptr || node.operand(0).dim(-1) != 1 ||
        node.operand(1).dim(-2) != 1 || node.result().element() != ElementType::Float32) {
      return false;
    }
    const Values factors = rewriter.mapped(node.operands);
    rewriter.replace(node.result(), multiply(rewriter.builder(), factors[0], factors[1]));
    return true;
  });
}

}  // namespace rlx::compiler
