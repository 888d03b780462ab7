#include <algorithm>
#include <optional>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/tensor_values.h"
#include "compiler/passes/device/adapt_to_device.h"
#include "compiler/passes/device/passes.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

bool isHalfCast(const Node& node) {
  const auto* step = node.as<Elementwise>();
  return step != nullptr && step->function == Function::Cast &&
         (step->element == Float16 || step->element == Bfloat16) &&
         node.operand(0).element() == Float32;
}

bool rearranges(const Node* node) {
  return node != nullptr && isView(*node) && node->as<Bitcast>() == nullptr;
}

/// The half type to which every use rounds the value, where there is one.
std::optional<ElementType> roundingOf(const Uses& uses, Value value) {
  if (uses.isRegionResult(value)) return {};
  std::optional<ElementType> common;
  for (const Node* user : uses.users(value)) {
    std::optional<ElementType> own;
    if (isHalfCast(*user)) own = user->result().element();
    if (rearranges(user)) own = roundingOf(uses, user->result());
    if (!own || (common && common != own)) return {};
    common = own;
  }
  return common;
}

bool isExactInBfloat16(const Tensor& tensor) {
  const Tensor elements = tensor.withoutRepeats().dense();
  return std::ranges::all_of(std::span(elements.data<uint32_t>(), elements.count()),
                             [](uint32_t bits) { return (bits & 0xFFFFU) == 0; });
}

/// Whether a float32 value is one of that half type, widened.
bool isWidened(Value value, ElementType half) {
  while (rearranges(value.producer())) value = value.producer()->operand(0);
  if (const Tensor* tensor = constantOf(value)) {
    return half == Float16 ? isExactInFloat16(*tensor) : isExactInBfloat16(*tensor);
  }
  const Node* widening = appliedBy(value, Function::Cast);
  return widening != nullptr && widening->operand(0).element() == half;
}

/// Such a value as it was before.
Value narrowed(Builder& b, Value value, ElementType half) {
  if (constantOf(value) != nullptr) return cast(b, value, half);
  const Node& node = *value.producer();
  return rearranges(&node) ? b.add(node.op, {narrowed(b, node.operand(0), half)}) : node.operand(0);
}

bool narrow(const Target& target, Rewriter& rewriter, const Node& node) {
  Builder& b = rewriter.builder();
  if (isHalfCast(node)) {
    const Value operand = rewriter.mapped(node.operand(0));
    if (!isWidened(operand, node.result().element())) return false;
    rewriter.replace(node.result(), narrowed(b, operand, node.result().element()));
    return true;
  }
  if ((node.as<MatMul>() == nullptr && node.as<Conv>() == nullptr) ||
      node.result().element() != Float32 || !isForDevice(node, target)) {
    return false;
  }
  const std::optional<ElementType> half = roundingOf(rewriter.uses(), node.result());
  Values operands = rewriter.mapped(node.operands);
  const auto suits = [&](Value operand) { return !operand || isWidened(operand, *half); };
  if (!half || !std::ranges::all_of(operands, suits)) return false;
  for (Value& operand : operands) {
    if (operand) operand = narrowed(b, operand, *half);
  }
  rewriter.replace(node.result(), cast(b, b.add(node.op, operands), Float32));
  return true;
}

}  // namespace

Graph narrowProducts(Graph graph, const Target& target) {
  if (!hasNode(graph, isHalfCast)) return graph;
  return Rewriter::rewrite(graph, std::bind_front(narrow, std::cref(target)));
}

}  // namespace rlx::compiler
