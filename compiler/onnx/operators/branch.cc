// Operators that run one of several graphs.
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/onnx/dim_lists.h"
#include "compiler/onnx/item_case.h"
#include "compiler/onnx/node_call.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

void requireOutputs(const OnnxNode& node, std::string_view attribute) {
  for (const auto& graph : node.call().graphs(attribute)) {
    if (graph->outputs.size() == node.outputCount()) continue;
    fail("it has {} outputs, but \"{}\" gives {}", node.outputCount(), attribute,
         graph->outputs.size());
  }
}

Items importIf(const OnnxNode& node, Builder& b) {
  TypeRule::requireElement(node.input(0), ElementType::Bool);
  requireOutputs(node, "then_branch");
  requireOutputs(node, "else_branch");
  NodeCall& call = node.call();
  call.canContinue = true;
  return buildItemCase(b, asScalar(b, node.input(0), "its condition"), 2, [&](int64_t isTrue) {
    const std::string_view branch = isTrue != 0 ? "then_branch" : "else_branch";
    return call.importGraph(branch, 0, {}, isTrue, call.continuation);
  });
}

Items importCase(const OnnxNode& node, Builder& b) {
  Value index = asScalar(b, node.input(0), "its index");
  if (isFloat(index.element())) fail("its index is {}, not an integer", nameOf(index.element()));
  requireOutputs(node, "branches");
  NodeCall& call = node.call();
  call.canContinue = true;
  const int64_t count = std::ssize(call.graphs("branches"));
  // The upper half of uint64 would otherwise turn negative.
  if (index.element() == ElementType::Uint64) {
    index = minimum(b, index, dimScalar(b, count, index.element()));
  }
  return buildItemCase(b, cast(b, index, ElementType::Int64), count, [&](int64_t branch) {
    return call.importGraph("branches", branch, {}, branch, call.continuation);
  });
}

}  // namespace

OperatorTable branchOperators() {
  return {
      {kOnnxDomain, "If", importIf},
      {kRlxDomain, "Case", importCase},
  };
}

}  // namespace rlx::compiler
