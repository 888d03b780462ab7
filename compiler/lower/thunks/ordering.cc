#include "compiler/ir/ops/ordering.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const ArgReduce& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateArgReduce(lowering.flatBuffer(), reads[0], writes[0], op.axis,
                                    op.greatest, op.lastIndex));
}

void lowerPrimitive(const Node& node, const TopK& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateTopK(lowering.flatBuffer(), reads[0], writes[0], writes[1], op.axis,
                               op.descending));
}

void lowerPrimitive(const Node& node, const Histogram& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateHistogram(lowering.flatBuffer(), reads[0], writes[0], op.min, op.max));
}

}  // namespace rlx::compiler
