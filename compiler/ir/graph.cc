#include "compiler/ir/graph.h"

#include <algorithm>

#include "compiler/error.h"

namespace rlx::compiler {

int normalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dim Value::dim(int axis) const {
  return shape()[normalizeAxis(axis, rank())];
}

Types typesOf(std::span<const Value> values) {
  Types types;
  for (const Value value : values) types.push_back(value.type());
  return types;
}

std::string Origin::text() const {
  if (opType.empty()) return name;
  return compiler::text("node \"{}\" ({})", name, opType);
}

Value Graph::newValue(Type type, Node* producer, Region* region, size_t position) {
  if (type.rank() > kMaxRank) fail("a tensor has rank {}; the limit is {}", type.rank(), kMaxRank);
  const auto id = static_cast<uint32_t>(values_->size());
  return Value(&values_->emplace_back(std::move(type), producer, region,
                                      static_cast<uint32_t>(position), id));
}

void forEachNode(const Region& region, const std::function<void(const Node&)>& visit) {
  for (const auto& node : region.nodes) {
    visit(*node);
    for (const auto& nested : node->regions) forEachNode(*nested, visit);
  }
}

void forEachUsedValue(const Node& node, const std::function<void(Value)>& visit) {
  for (const Value operand : node.operands) {
    if (operand) visit(operand);
  }
  for (const auto& region : node.regions) {
    const auto visitOuter = [&](Value value) {
      if (value.region() != region.get()) visit(value);
    };
    for (const auto& nested : region->nodes) forEachUsedValue(*nested, visitOuter);
    std::ranges::for_each(region->results, visitOuter);
  }
}

void forEachUsedSymbol(const Node& node, const std::function<void(Dim)>& visit) {
  const auto visitAll = [&](const Shape& dims) {
    for (const Dim dim : dims) {
      for (const Dim symbol : symbolsOf(dim)) visit(symbol);
    }
  };
  visitAll(node.op.fields(Fields::Purpose::FindDims).dims());
  for (const Value result : node.results) visitAll(result.shape());
}

Effect effectOf(const Node& node) {
  Effect effect = node.op.effect();
  for (const auto& region : node.regions) {
    for (const auto& nested : region->nodes) effect = std::max(effect, effectOf(*nested));
  }
  return effect;
}

bool isInside(const Region* inner, const Region* outer) {
  while (inner != nullptr && inner != outer) inner = inner->parent;
  return inner != nullptr;
}

}  // namespace rlx::compiler
