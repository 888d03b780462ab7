#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/integer_product.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/fusion/epilogue_rules.h"
#include "compiler/passes/quantized/expand_quantization.h"
#include "compiler/passes/quantized/passes.h"

namespace rlx::compiler {
namespace {

/// The new value of `old`, if an IntegerProduct gives it and it has one user.
Value soleProduct(const Rewriter& rewriter, Value old) {
  const Value value = rewriter.mapped(old);
  const bool suits =
      producedBy<IntegerProduct>(value) != nullptr && rewriter.uses().soleUser(old) != nullptr;
  return suits ? value : Value();
}

Value absorbQuantize(Rewriter& rewriter, const Node& node, const Quantize& step) {
  Value old = node.operand(0);
  if (producedBy<Reshape>(old) != nullptr && rewriter.uses().soleUser(old) != nullptr) {
    old = old.producer()->operands[0];
  }
  const Value product = soleProduct(rewriter, old);
  if (!product || rewriter.uses().soleUser(node.operand(0)) != &node) return {};
  IntegerProduct op = *producedBy<IntegerProduct>(product);
  op.result = step.quantization;
  return addInPlaceOf(rewriter.builder(), product, op, product.producer()->operands);
}

/// An Add of a product that was quantized and dequantized again.
Value absorbResidual(Rewriter& rewriter, const Node& node, size_t position) {
  const Value old = node.operand(position);
  const Value addend = rewriter.mapped(node.operand(1 - position));
  const auto* step = producedBy<Dequantize>(old);
  if (step == nullptr || rewriter.uses().soleUser(old) != &node || old.type() != addend.type() ||
      old.element() != ElementType::Float32 || node.operands[0] == node.operands[1]) {
    return {};
  }
  const Value product = soleProduct(rewriter, old.producer()->operands[0]);
  if (!product) return {};
  IntegerProduct op = *producedBy<IntegerProduct>(product);
  Values operands = product.producer()->operands;
  if (op.epilogue.clamps() || product.producer()->operand(Epilogue::kResidual)) return {};

  // The scales differ where an operator rescales its sums itself, and quantizes them by 1.
  if (!op.result || op.result->zero != step->quantization.zero) return {};
  op.rounding = op.result;
  op.roundedScale = step->quantization.scale;
  op.result.reset();
  operands.resize(Epilogue::kResidual);
  operands.push_back(addend);
  return addInPlaceOf(rewriter.builder(), product, op, operands);
}

Value absorb(Rewriter& rewriter, const Node& node) {
  if (const auto* step = node.as<Quantize>()) return absorbQuantize(rewriter, node, *step);
  const auto* step = node.as<Elementwise>();
  if (step == nullptr || step->element != ElementType::Float32) return {};
  if (step->function == Function::Add) {
    const Value first = absorbResidual(rewriter, node, 0);
    return first ? first : absorbResidual(rewriter, node, 1);
  }
  const bool clamps = step->function == Function::Min || step->function == Function::Max;
  if (!clamps || !soleProduct(rewriter, node.operand(0))) return {};
  return absorbFunction(rewriter.builder(), step->function, rewriter.mapped(node.operands), 0);
}

bool readResidualIntegers(Rewriter& rewriter, const Node& node) {
  const auto* step = producedBy<Dequantize>(node.operand(Epilogue::kResidual));
  if (node.as<IntegerProduct>() == nullptr || step == nullptr) return false;
  IntegerProduct op = *node.as<IntegerProduct>();
  op.residual = step->quantization;
  Values operands = node.operands;
  operands[Epilogue::kResidual] = operands[Epilogue::kResidual].producer()->operands[0];
  rewriter.replace(node.result(), rewriter.builder().add(op, rewriter.mapped(operands)));
  return true;
}

}  // namespace

Graph fuseQuantization(Graph graph) {
  if (!hasQuantizationSteps(graph)) return graph;
  graph = replaceResults(graph, absorb);
  return Rewriter::rewrite(graph, readResidualIntegers);
}

}  // namespace rlx::compiler
