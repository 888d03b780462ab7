#include "compiler/generation/position_table.h"

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// The constant by which `indices` exceed the positions, if that is what they are.
std::optional<int64_t> offsetFromPositions(Value indices, Value positions) {
  int64_t offset = 0;
  while (indices != positions) {
    const Node* node = indices.producer();
    if (node == nullptr) return {};
    if (const auto* count = node->as<Iota>()) {
      return count->length == positions.dim(1) ? std::optional(offset) : std::nullopt;
    }
    if (appliedBy(indices, Function::Add) != nullptr) {
      const size_t fixed = splatOf(node->operand(0)) ? 0 : 1;
      const std::optional<double> added = splatOf(node->operand(fixed));
      if (!added || *added < 0 || *added > kMaxExtent) return {};
      offset += static_cast<int64_t>(*added);
      indices = node->operand(1 - fixed);
    } else if (isView(*node) || appliedBy(indices, Function::Cast) != nullptr) {
      indices = node->operand(0);
    } else {
      return {};
    }
  }
  return offset;
}

}  // namespace

std::optional<PositionTable> findPositionTable(const Region& region, Value positions) {
  std::optional<PositionTable> shortest;
  forEachNode(region, [&](const Node& node) {
    const auto* gather = node.as<Gather>();
    if (gather == nullptr) return;
    Value table = node.operand(0);
    // Older rotary tables are cut to the length so far before they are read.
    while (table.producer() != nullptr && table.producer()->as<Slice>() != nullptr) {
      table = table.producer()->operand(0);
    }
    const std::optional<int64_t> offset = offsetFromPositions(node.operand(1), positions);
    if (constantOf(table) == nullptr || !offset) return;
    const int64_t count = table.dim(gather->axis).constant() - *offset;
    if (!shortest || count < shortest->positions) shortest = {count, node.origin};
  });
  return shortest;
}

}  // namespace rlx::compiler
