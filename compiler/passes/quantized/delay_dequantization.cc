#include <algorithm>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/quantized/expand_quantization.h"
#include "compiler/passes/quantized/passes.h"

namespace rlx::compiler {
namespace {

/// What the node, a Transpose or a Reshape of a tensor of `shape`, makes of one that broadcasts to
/// it. Empty where that takes a copy.
std::optional<Tensor> rearranged(const Node& node, const Tensor& tensor, const Extents& shape) {
  Extents strides = tensor.strides();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 1) strides[axis] = 0;
  }
  if (const auto* transposed = node.as<Transpose>()) {
    const Permutation& order = transposed->permutation;
    return tensor.view(permute(shape, order), permute(strides, order));
  }
  const Shape& target = node.result().shape();
  const std::optional<Extents> extents = constantsOf(target);
  if (!extents) return {};
  const std::optional<Shape> seen = reshapedStrides(shapeOf(shape), shapeOf(strides), target);
  if (!seen) return {};
  return tensor.view(*extents, *constantsOf(*seen));
}

bool onlyRearranges(const Node& node) {
  return node.as<Transpose>() != nullptr || node.as<Reshape>() != nullptr;
}

Value delayConstant(Builder& b, const Node& node, const QuantizedConstant& table,
                    const Values& operands) {
  const Extents& shape = table.values.shape();
  if (onlyRearranges(node)) {
    const std::optional<Tensor> values = rearranged(node, table.values, shape);
    const std::optional<Tensor> scales = rearranged(node, table.scales, shape);
    const std::optional<Tensor> zeros = rearranged(node, table.zeros, shape);
    if (!values || !scales || !zeros) return {};
    return b.add(QuantizedConstant{*values, scales->withoutRepeats(), zeros->withoutRepeats()}, {});
  }
  const auto* lookup = node.as<Gather>();
  if (lookup == nullptr) return {};
  const auto gathered = [&](const Tensor& tensor) {
    const Value all = constant(b, tensor);
    if (tensor.shape()[lookup->axis] == shape[lookup->axis]) {
      return gather(b, all, operands[1], lookup->axis);
    }
    Shape spread = all.shape();
    spread.insert(spread.erase(spread.begin() + lookup->axis), operands[1].rank(), 1);
    return reshape(b, all, spread);
  };
  const Value values = gathered(table.values);
  const Value scales = gathered(table.scales);
  return dequantize(b, values, scales, gathered(table.zeros));
}

/// Whether it gives elements of its image, and never the minus infinity of an empty window.
bool selectsMaxima(const Node& node) {
  const auto* pool = node.as<Pool>();
  if (pool == nullptr || pool->pooling != Pooling::Max || pool->locates) return false;
  const Sliding& sliding = pool->sliding;
  for (int axis = 0; axis < sliding.rank(); ++axis) {
    const Dim reach = sliding.dilations[axis] == 1 ? pool->kernel[axis] : 1;
    if (isLess(maxOf(sliding.padBefore[axis], sliding.padAfter[axis]), reach) != 1) return false;
  }
  return true;
}

/// What is repeated first would only be dequantized more often.
bool selectsWithoutRepeating(const Node& node) {
  return selectsFromFirst(node) && !node.op.axes(node.operands).of(0).isRepeated;
}

/// Where all the parts are dequantized, each is quantized alone: most need nothing done.
Value quantizeParts(Builder& b, const Node& node, Value whole) {
  if (node.as<Quantize>() == nullptr || producedBy<Concat>(whole) == nullptr) return {};
  Values parts = whole.producer()->operands;
  if (!std::ranges::all_of(parts, producedBy<Dequantize>)) return {};
  for (Value& part : parts) part = b.add(node.op, {part});
  return b.add(whole.producer()->op, parts);
}

Value delay(Rewriter& rewriter, const Node& node) {
  if (!node.operand(0)) return {};
  Builder& b = rewriter.builder();
  Values operands = rewriter.mapped(node.operands);
  const Value x = operands[0];
  if (const auto* table = producedBy<QuantizedConstant>(x)) {
    return delayConstant(b, node, *table, operands);
  }
  const auto* step = producedBy<Dequantize>(x);
  const bool padsWithZeros =
      step != nullptr && node.as<Pad>() != nullptr && splatOf(operands[1]) == 0;
  if (padsWithZeros) {
    const Value zero = scalar(b, step->quantization.zero, step->quantization.type);
    operands[1] = withRank(b, zero, x.rank());
  }
  const bool commutes = step != nullptr
                            ? padsWithZeros || selectsWithoutRepeating(node) || selectsMaxima(node)
                            : producedBy<DynamicSteps>(x) != nullptr && onlyRearranges(node);
  if (!commutes) return quantizeParts(b, node, x);
  operands[0] = x.producer()->operands[0];
  return b.add(x.producer()->op, {b.add(node.op, operands)});
}

}  // namespace

Graph delayDequantization(Graph graph) {
  if (!hasQuantizationSteps(graph)) return graph;
  return replaceResults(graph, delay);
}

}  // namespace rlx::compiler
