// Lowers Case and Group to nested schedules that leave their results where the node's lie.
#include <algorithm>

#include "compiler/ir/group.h"
#include "compiler/lower/native.h"
#include "compiler/lower/thunks/families.h"
#include "compiler/lower/thunks/loop.h"
#include "compiler/lower/thunks/recurrence.h"

namespace rlx::compiler {
namespace {

/// Where the branches put a result, whose size may be known only when one of them has run.
View placeResult(Value result, const Case& op, Lowering& lowering) {
  if (lowering.placeOf(result) ||
      std::ranges::find_first_of(result.shape(), op.symbols) == result.shape().end()) {
    return lowering.output(result, Layout::Dense);
  }
  // A large bound may be far above any real size.
  constexpr int64_t kMaxReservedBytes = int64_t{16} << 20;
  std::optional<int64_t> bound = boundOf(bytesOf(result.type()));
  if (bound > kMaxReservedBytes) bound.reset();
  const View view = denseView(bound ? lowering.newBuffer(fb::BufferKind::Arena, *bound)
                                    : lowering.newBuffer(fb::BufferKind::Growable),
                              result.type());
  lowering.define(result, view);
  return view;
}

void lowerBranch(const Node& node, const Region& branch,
                 const std::vector<std::optional<Destination>>& destinations, Lowering& lowering) {
  if (!branch.failure.empty()) {
    lowering.check({.condition = 0, .message = branch.failure});
    return;
  }
  lowering.lowerRegion(branch, destinations);
  lowering.setOrigin(*node.origin);
  for (size_t index = 0; index < destinations.size(); ++index) {
    const Value result = branch.results[index];
    const Destination& destination = *destinations[index];
    lowering.copy(lowering.input(result),
                  denseView(destination.buffer, result.type(), destination.offset));
  }
  if (const auto* op = node.as<Case>()) {
    defineExtents(lowering, op->symbols, typesOf(node.results), typesOf(branch.results));
  }
}

}  // namespace

void defineExtents(Lowering& lowering, const Shape& symbols, const Types& declared,
                   const Types& actual) {
  Shape defined;
  Shape values;
  for (size_t index = 0; index < declared.size(); ++index) {
    for (int axis = 0; axis < declared[index].rank(); ++axis) {
      const Dim extent = declared[index].shape[axis];
      if (std::ranges::find(symbols, extent) == symbols.end()) continue;
      defined.push_back(extent);
      values.push_back(actual[index].shape[axis]);
    }
  }
  if (defined.empty()) return;
  const IndicesOffset expressions = lowering.expressions(values);
  lowering.emit(
      fb::CreateDefineSymbols(lowering.flatBuffer(), lowering.symbols(defined), expressions));
}

void lowerPrimitive(const Node& node, const Case& op, Lowering& lowering) {
  const View index = lowering.input(node.operand(0));
  std::vector<std::optional<Destination>> destinations;
  for (const Value result : node.results) {
    const View view = placeResult(result, op, lowering);
    destinations.emplace_back(Destination{view.buffer, view.offset});
  }
  std::vector<uint32_t> branches;
  for (const auto& branch : node.regions) {
    branches.push_back(lowering.nest([&] { lowerBranch(node, *branch, destinations, lowering); }));
  }
  lowering.emit(fb::CreateCaseDirect(lowering.flatBuffer(), lowering.read(index), &branches));
}

void lowerPrimitive(const Node& node, const Group& op, Lowering& lowering) {
  std::vector<std::optional<Destination>> destinations;
  for (const Value result : node.results) {
    const View view = lowering.output(result, Layout::Dense);
    destinations.emplace_back(Destination{view.buffer, view.offset});
  }
  lowering.native().addToGroup(node, op.itemAxis);
  const uint32_t body =
      lowering.nest([&] { lowerBranch(node, *node.regions.front(), destinations, lowering); });
  lowering.emit(fb::CreateGroup(lowering.flatBuffer(), body));
}

void lowerPrimitive(const Node& node, const Loop& op, Lowering& lowering) {
  const std::optional<BoundProgram> body =
      lowering.options().runsRecurrences ? recurrenceOf(node) : std::nullopt;
  body ? lowerRecurrence(node, *body, lowering) : lowerLoop(node, op, lowering);
}

}  // namespace rlx::compiler
