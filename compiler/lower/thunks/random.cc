#include "compiler/ir/ops/random.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const Random& op, Lowering& lowering) {
  const fb::RandomStream stream(op.stream.seed, op.stream.number);
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateRandom(lowering.flatBuffer(), writes[0], &stream, op.normal));
}

void lowerPrimitive(const Node& node, const Sample& op, Lowering& lowering) {
  const fb::RandomStream stream(op.stream.seed, op.stream.number);
  auto [reads, writes] = DenseOperands(node, lowering);
  reads.resize(2 * Sample::kUsualOperands);
  lowering.emit(fb::CreateSample(lowering.flatBuffer(), reads[0], reads[1], reads[2], reads[3],
                                 writes[0], &stream, reads[4], reads[5], reads[6], reads[7]));
}

}  // namespace rlx::compiler
