#include "compiler/ir/ops/attention.h"

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

void checkMask(const Attention& op, TypeRule& rule, const Shape& scores) {
  std::vector<ElementType> elements;
  for (const Value input : op.maskInputs(rule.operands())) {
    rule.requireBroadcastable(input.shape(), scores);
    elements.push_back(input.element());
  }
  const std::optional<Program>& program = op.maskProgram;
  const bool isSound = program ? isValid(*program) && program->inputs == elements &&
                                     program->outputs.size() == 1 &&
                                     program->typeOf(program->outputs[0]) == ElementType::Float32
                               : elements.empty() || elements == std::vector{ElementType::Float32};
  if (!isSound) fail("the mask of an attention is malformed");
}

}  // namespace

std::span<const Value> Attention::maskInputs(const Values& operands) const {
  const size_t end = operands.size() - (countsKeys || picksRows ? 1 : 0);
  return std::span(operands).first(end).subspan(kMaskInputs);
}

void Attention::fields(Fields& field) const {
  field("scale", scale);
  if (cap != 0) field("cap", cap);
  if (maskProgram) field("mask", *maskProgram);
  if (maskReplaces) field("mask_replaces", maskReplaces);
  if (zeroesNan) field("zeroes_nan", zeroesNan);
  if (countsKeys) field("counts_keys", countsKeys);
  if (picksRows) field("picks_rows", picksRows);
}

Types Attention::infer(TypeRule& rule) const {
  const Value q = rule.operand(0);
  const Value k = rule.operand(1);
  const Value v = rule.operand(2);
  for (const Value operand : {q, k, v}) {
    if (q.element() != ElementType::Float32) TypeRule::requireElement(operand, q.element());
    if (operand.rank() != 4 || !suitsAttention(operand.element())) {
      fail("attention is not defined for {}", operand.type().text());
    }
  }
  if (picksRows) {
    const Value rows = rule.operands().back();
    if (countsKeys || rows.element() != ElementType::Int64 || rows.rank() != 2) {
      fail("the key rows of an attention are malformed");
    }
    rule.requireBroadcastable(rows.shape(), {q.dim(0), k.dim(2)});
  } else {
    rule.unify(q.dim(0), k.dim(0), "the batches of queries and keys");
  }
  rule.unify(q.dim(3), k.dim(3), "the depths of queries and keys");
  for (int axis = 0; axis < 3; ++axis) {
    rule.unify(k.dim(axis), v.dim(axis), "the numbers of keys and values");
  }
  if (q.dim(1) != k.dim(1)) {
    rule.require(isEqual(modulo(q.dim(1), k.dim(1)), 0), "{} heads can't share {} key heads",
                 {q.dim(1), k.dim(1)});
  }
  if (countsKeys && rule.operands().back().type() != Type{ElementType::Int64, {}}) {
    fail("the key count of an attention is malformed");
  }
  checkMask(*this, rule, {q.dim(0), q.dim(1), q.dim(2), k.dim(2)});
  return {{q.element(), {q.dim(0), q.dim(2), q.dim(1), v.dim(3)}}};
}

void Attention::axes(Axes& axes) const {
  if (picksRows) return;
  const size_t maskEnd = axes.operandCount() - (countsKeys ? 1 : 0);
  for (size_t operand = 0; operand < maskEnd; ++operand) {
    axes.keepLeading(operand, 1);
    if (operand >= kMaskInputs) axes.repeat(operand);
    if (operand == 0 || operand >= kMaskInputs) axes.keep(operand, 2, 1);
  }
  axes.keep(2, 3, 3);
}

bool suitsAttention(ElementType element) {
  return element == ElementType::Float32 || element == ElementType::Float16 ||
         element == ElementType::Bfloat16;
}

}  // namespace rlx::compiler
