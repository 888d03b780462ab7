#include "compiler/passes/simplify/cancel_transposes.h"

#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/lower/view.h"

namespace rlx::compiler {
namespace {

bool cancelAroundReshape(Rewriter& rewriter, const Node& node) {
  const auto* outer = node.as<Transpose>();
  if (outer == nullptr) return false;
  const Value reshaped = rewriter.mapped(node.operand(0));
  if (producedBy<Reshape>(reshaped) == nullptr) return false;
  const Value transposed = reshaped.producer()->operand(0);
  const auto* inner = producedBy<Transpose>(transposed);
  if (inner == nullptr) return false;

  const Value source = transposed.producer()->operand(0);
  const Shape strides = permute(denseView(0, source.type()).strides, inner->permutation);
  const std::optional<Shape> seen = reshapedStrides(transposed.shape(), strides, reshaped.shape());
  if (!seen) return false;
  const View result{.shape = node.result().shape(), .strides = permute(*seen, outer->permutation)};
  if (!satisfies(result, Layout::Dense)) return false;
  rewriter.replace(node.result(), source);
  return true;
}

}  // namespace

Graph cancelTransposes(Graph graph, const CompileOptions& /*options*/) {
  return Rewriter::rewrite(graph, cancelAroundReshape);
}

}  // namespace rlx::compiler
