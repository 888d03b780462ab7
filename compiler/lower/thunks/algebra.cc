#include "compiler/ir/ops/algebra.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const Factorize& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  const auto optional = [](const std::vector<OperandOffset>& operands, size_t index) {
    return index < operands.size() ? operands[index] : OperandOffset();
  };
  lowering.emit(fb::CreateFactorize(lowering.flatBuffer(), reads[0], writes[0], optional(writes, 1),
                                    static_cast<uint8_t>(op.factorization), optional(writes, 2),
                                    optional(reads, 1), op.isTolerant));
}

void lowerPrimitive(const Node& node, const TriangularSolve& op, Lowering& lowering) {
  const View a = lowering.input(node.operand(0));
  const View b = lowering.input(node.operand(1));
  const OperandOffset x = lowering.write(lowering.output(node.result(), Layout::Dense));
  const OperandOffset matrices = lowering.read(a);
  lowering.emit(fb::CreateTriangularSolve(lowering.flatBuffer(), matrices, lowering.read(b), x,
                                          op.lower, op.unitDiagonal, op.isTolerant));
}

void lowerPrimitive(const Node& node, const Fourier& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateFourier(lowering.flatBuffer(), reads[0], writes[0], op.inverse));
}

}  // namespace rlx::compiler
