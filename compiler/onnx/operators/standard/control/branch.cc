// Operators that run one of several graphs.
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/item_case.h"
#include "compiler/onnx/graph/node_call.h"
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

/// The attribute of each branch, and its position there. ONNX text can't spell a list of graphs, so
/// they may be numbered attributes instead.
std::vector<std::pair<std::string, size_t>> branchesOf(const OnnxNode& node) {
  std::vector<std::pair<std::string, size_t>> branches;
  for (std::string name = "branch_0"; node.has(name); name = text("branch_{}", branches.size())) {
    requireOutputs(node, name);
    branches.emplace_back(name, 0);
  }
  if (!branches.empty()) return branches;
  try {
    node.call().graphs("branches");
  } catch (const CompileError& error) {
    fail("{}\n  in ONNX text, give the graphs as branch_0, branch_1 and so on", error.what());
  }
  requireOutputs(node, "branches");
  while (branches.size() < node.call().graphs("branches").size()) {
    branches.emplace_back("branches", branches.size());
  }
  return branches;
}

Items importCase(const OnnxNode& node, Builder& b) {
  Value index = asScalar(b, node.input(0), "its index");
  if (isFloat(index.element())) fail("its index is {}, not an integer", nameOf(index.element()));
  const auto branches = branchesOf(node);
  NodeCall& call = node.call();
  call.canContinue = true;
  const int64_t count = std::ssize(branches);
  // The upper half of uint64 would otherwise turn negative.
  if (index.element() == ElementType::Uint64) {
    index = minimum(b, index, dimScalar(b, count, index.element()));
  }
  return buildItemCase(b, cast(b, index, ElementType::Int64), count, [&](int64_t branch) {
    return call.importGraph(branches[branch].first, branches[branch].second, {}, branch,
                            call.continuation);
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
