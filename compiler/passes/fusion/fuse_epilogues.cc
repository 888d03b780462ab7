#include <algorithm>
#include <optional>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/fusion/epilogue_rules.h"
#include "compiler/passes/fusion/passes.h"

namespace rlx::compiler {
namespace {

bool isUsedOnlyBy(const Uses& uses, Value value, const Node& node) {
  if (uses.soleUser(value) != &node) return false;
  if (producedBy<Reshape>(value) == nullptr) return true;
  return uses.soleUser(value.producer()->operands.front()) != nullptr;
}

/// Which of the node's `operands` has a product behind it that can take the node in. Of several,
/// the last to be computed: the others are ready by then.
std::optional<size_t> hostAmong(const Rewriter& rewriter, const Node& node,
                                const Values& operands) {
  std::optional<size_t> host;
  for (size_t index = 0; index < operands.size(); ++index) {
    const Value operand = operands[index];
    const Node* product = productBehind(rewriter.mapped(operand));
    if (product == nullptr || operand.type() != node.result().type() ||
        !isUsedOnlyBy(rewriter.uses(), operand, node) ||
        std::ranges::count(operands, operand) > 1) {
      continue;
    }
    if (!host || operand.id() > operands[*host].id()) host = index;
  }
  return host;
}

bool replaceIfAbsorbed(Rewriter& rewriter, const Node& node, Value absorbed) {
  if (absorbed) rewriter.replace(node.result(), absorbed);
  return static_cast<bool>(absorbed);
}

bool fuseFunction(Rewriter& rewriter, const Node& node) {
  const auto* step = node.as<Elementwise>();
  if (step == nullptr) return false;
  const std::optional<size_t> host = hostAmong(rewriter, node, node.operands);
  return host && replaceIfAbsorbed(rewriter, node,
                                   absorbFunction(rewriter.builder(), step->function,
                                                  rewriter.mapped(node.operands), *host));
}

bool fuseProgram(Rewriter& rewriter, const Node& node) {
  if (!isElementwise(node) || node.results.size() != 1 || node.op.mayFail(node)) return false;
  ProgramBuilder builder;
  builder.add(node);
  const auto [program, operands] = builder.finish(node.results);
  const std::optional<size_t> host = hostAmong(rewriter, node, operands);
  return host && replaceIfAbsorbed(
                     rewriter, node,
                     absorbProgram(rewriter.builder(), program, rewriter.mapped(operands), *host));
}

bool followsProduct(const Node& node) {
  return isElementwise(node) && std::ranges::any_of(node.operands, productBehind);
}

}  // namespace

Graph fuseEpilogues(Graph graph) {
  return hasNode(graph, followsProduct) ? Rewriter::rewrite(graph, fuseFunction) : std::move(graph);
}

Graph fuseEpiloguePrograms(Graph graph) {
  return hasNode(graph, followsProduct) ? Rewriter::rewrite(graph, fuseProgram) : std::move(graph);
}

}  // namespace rlx::compiler
