// Lowers the primitives of strings, look-ups and sparse rows.
#include "compiler/ir/ops/tabular/lookup.h"
#include "compiler/ir/ops/tabular/sparse.h"
#include "compiler/ir/ops/tabular/text.h"
#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const MapText& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  flatbuffers::Offset<flatbuffers::String> pattern;
  if (!op.pattern.empty()) pattern = lowering.flatBuffer().CreateString(op.pattern);
  lowering.emit(fb::CreateMapText(lowering.flatBuffer(), op.function, reads[0],
                                  reads.size() > 1 ? reads[1] : OperandOffset(), writes[0],
                                  pattern));
}

void lowerPrimitive(const Node& node, const SplitText& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  const auto patterns = lowering.flatBuffer().CreateVectorOfStrings(op.patterns);
  lowering.emit(fb::CreateSplitText(lowering.flatBuffer(), reads[0], writes[0], writes[1],
                                    op.splitting, patterns, op.maxSplits, op.minCharacters));
}

void lowerPrimitive(const Node& node, const TakePieces& /*op*/, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(
      fb::CreateTakePieces(lowering.flatBuffer(), reads[0], reads[1], reads[2], writes[0]));
}

void lowerPrimitive(const Node& node, const Lookup& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateLookup(lowering.flatBuffer(), reads[0], reads[1], reads[2], writes[0],
                                 op.mustFind));
}

void lowerPrimitive(const Node& node, const CountRepeats& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  const uint32_t width = lowering.expression(op.width);
  lowering.emit(fb::CreateCountRepeats(lowering.flatBuffer(), reads[0], writes[0], width));
}

void lowerPrimitive(const Node& node, const SparseProduct& /*op*/, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(
      fb::CreateSparseProduct(lowering.flatBuffer(), reads[0], reads[1], reads[2], writes[0]));
}

}  // namespace rlx::compiler
