// Lowers the stores that a session keeps to windows, which later nodes update in place.
#include "compiler/ir/ops/cache/cache.h"

#include <algorithm>

#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const OpenCache& op, Lowering& lowering) {
  std::vector<View> views;
  for (const Value store : node.results) {
    const BufferId window = lowering.newBuffer(fb::BufferKind::Window, bytesOf(store.type()));
    lowering.allowOverwriting(window);
    lowering.define(store, views.emplace_back(denseView(window, store.type())));
  }
  const OperandsOffset tensors = lowering.writeAll(views);
  const auto axes = lowering.flatBuffer().CreateVector(
      std::vector<uint8_t>(op.positionAxes.begin(), op.positionAxes.end()));
  const uint32_t positions = lowering.expression(op.keptPositions);
  const uint32_t rows = lowering.expression(op.keptRows);
  lowering.emit(fb::CreateOpenCache(lowering.flatBuffer(), tensors, axes, positions, rows));
}

void lowerPrimitive(const Node& node, const CloseCache& /*op*/, Lowering& lowering) {
  const auto opens = [](const auto& other) { return other->template as<OpenCache>() != nullptr; };
  const Node& opening = **std::ranges::find_if(node.parent->nodes, opens);
  // A store that has stayed in its window is not copied.
  for (size_t index = 0; index < node.operands.size(); ++index) {
    lowering.copy(lowering.input(node.operand(index)), lowering.input(opening.results[index]));
  }
}

}  // namespace rlx::compiler
