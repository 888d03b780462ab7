#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify/passes.h"

namespace rlx::compiler {
namespace {

bool isDense(const Shape& shape, const Shape& strides) {
  if (product(shape) == 0) return true;
  const Shape dense = denseStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

bool cancelAroundReshape(Rewriter& rewriter, const Node& node) {
  const auto* outer = node.as<Transpose>();
  if (outer == nullptr) return false;
  const Value reshaped = rewriter.mapped(node.operand(0));
  if (producedBy<Reshape>(reshaped) == nullptr) return false;
  const Value transposed = reshaped.producer()->operand(0);
  const auto* inner = producedBy<Transpose>(transposed);
  if (inner == nullptr) return false;

  const Value source = transposed.producer()->operand(0);
  const Shape strides = permute(denseStrides(source.shape()), inner->permutation);
  const std::optional<Shape> seen = reshapedStrides(transposed.shape(), strides, reshaped.shape());
  if (!seen || !isDense(node.result().shape(), permute(*seen, outer->permutation))) return false;
  rewriter.replace(node.result(), source);
  return true;
}

}  // namespace

Graph cancelTransposes(Graph graph) {
  if (!has<Transpose>(graph)) return graph;
  return Rewriter::rewrite(graph, cancelAroundReshape);
}

}  // namespace rlx::compiler
