#include "compiler/ir/ops/blocked.h"

#include "compiler/error.h"

namespace rlx::compiler {

void BlockedConstant::fields(Fields& field) const {
  field("bits", layout.bits());
  field("depth", layout.depth);
  field("rank", rank);
  if (element != ElementType::Float32) field("element", element);
  if (layout.hasCodes()) field("rounds_inputs", roundsInputs);
  if (matrix) field("matrix", *matrix);
  if (!stored) return;
  field("stored_bits", stored->bits);
  field("block", stored->blockDepth);
  field("codes", stored->codes);
  field("scales", stored->scales);
  field("zeros", stored->zeros);
}

Types BlockedConstant::infer(TypeRule& /*rule*/) const {
  Shape shape(rank, 1);
  shape[rank - 2] = layout.depth;
  shape[rank - 1] = layout.columns;
  return {{element, shape}};
}

Types GatherColumns::infer(TypeRule& rule) {
  const auto* matrix = producedBy<BlockedConstant>(rule.operand(0));
  if (matrix == nullptr) fail("columns are gathered only from a blocked constant");
  TypeRule::requireElement(rule.operand(1), ElementType::Int64);
  Shape shape = rule.operand(1).shape();
  shape.emplace_back(matrix->layout.depth);
  return {{ElementType::Float32, shape}};
}

}  // namespace rlx::compiler
