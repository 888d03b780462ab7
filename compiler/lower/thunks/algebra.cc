#include "compiler/ir/ops/algebra.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

bool lowerAlgebra(const Node& node, Lowering& lowering) {
  flatbuffers::FlatBufferBuilder& tables = lowering.flatBuffer();
  if (const auto* factorize = node.as<Factorize>()) {
    const auto [reads, writes] = DenseOperands(node, lowering);
    const OperandOffset second = writes.size() > 1 ? writes[1] : OperandOffset();
    lowering.emit(fb::CreateFactorize(tables, reads[0], writes[0], second,
                                      static_cast<uint8_t>(factorize->factorization)));
  } else if (const auto* solve = node.as<TriangularSolve>()) {
    const View a = lowering.input(node.operand(0));
    const View b = lowering.input(node.operand(1));
    const OperandOffset x = lowering.write(lowering.output(node.result(), Layout::Dense));
    const OperandOffset matrices = lowering.read(a);
    lowering.emit(fb::CreateTriangularSolve(tables, matrices, lowering.read(b), x, solve->lower,
                                            solve->unitDiagonal));
  } else if (const auto* fourier = node.as<Fourier>()) {
    const auto [reads, writes] = DenseOperands(node, lowering);
    lowering.emit(fb::CreateFourier(tables, reads[0], writes[0], fourier->inverse));
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler
