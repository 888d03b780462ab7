#include "compiler/ir/ops/trees.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"
#include "compiler/lower/thunks/forest_tables.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const TreeEnsemble& op, Lowering& lowering) {
  const auto [reads, writes] = DenseOperands(node, lowering);
  const auto stored = [&]<typename Entry>(const std::vector<Entry>& table) {
    const auto words = static_cast<int64_t>(table.size() * sizeof(Entry) / sizeof(uint64_t));
    return lowering.read(
        lowering.weights(Tensor::copyOf(ElementType::Uint64, {words}, table.data())));
  };
  const ForestTables tables = forestTables(op, node.operand(0).element());
  const auto [columns, bounds, trees, nodes, cuts, votes] =
      std::array{stored(tables.columns), stored(tables.bounds), stored(tables.trees),
                 stored(tables.nodes),   stored(tables.cuts),   stored(tables.votes)};
  lowering.emit(fb::CreateKeyedForest(lowering.flatBuffer(), reads[0], columns, bounds, trees,
                                      nodes, cuts, votes, writes[0],
                                      static_cast<uint8_t>(op.reduction)));
}

}  // namespace rlx::compiler
