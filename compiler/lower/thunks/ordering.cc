#include "compiler/ir/ops/ordering.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

bool lowerOrdering(const Node& node, Lowering& lowering) {
  flatbuffers::FlatBufferBuilder& tables = lowering.flatBuffer();
  if (const auto* arg = node.as<ArgReduce>()) {
    const auto [reads, writes] = DenseOperands(node, lowering);
    lowering.emit(
        fb::CreateArgReduce(tables, reads[0], writes[0], arg->axis, arg->greatest, arg->lastIndex));
  } else if (const auto* top = node.as<TopK>()) {
    const auto [reads, writes] = DenseOperands(node, lowering);
    lowering.emit(
        fb::CreateTopK(tables, reads[0], writes[0], writes[1], top->axis, top->descending));
  } else if (const auto* histogram = node.as<Histogram>()) {
    const auto [reads, writes] = DenseOperands(node, lowering);
    lowering.emit(fb::CreateHistogram(tables, reads[0], writes[0], histogram->min, histogram->max));
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler
