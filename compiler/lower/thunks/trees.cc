#include "compiler/ir/ops/trees.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const TreeEnsemble& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateTreeEnsemble(lowering.flatBuffer(), reads[0], reads[1], reads[2],
                                       reads[3], reads[4], reads[5], writes[0],
                                       static_cast<uint8_t>(op.reduction)));
}

}  // namespace rlx::compiler
