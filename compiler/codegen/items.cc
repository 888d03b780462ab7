#include "compiler/codegen/items.h"

#include <algorithm>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"

namespace rlx::compiler::codegen {
namespace {

template <typename... Primitive>
bool isOneOf(const Node& node) {
  return ((node.as<Primitive>() != nullptr) || ...);
}

Dim productBefore(const Shape& shape, int axis) {
  return product(std::span(shape).first(axis));
}

Dim productAfter(const Shape& shape, int axis) {
  return product(std::span(shape).subspan(axis + 1));
}

/// The operand's axis whose positions are those of the result's `axis`; -1 if none.
int sourceAxis(const Node& node, const Axes& axes, size_t operand, int axis) {
  const Shape& source = node.operand(operand).shape();
  const Shape& result = node.result().shape();
  for (int candidate = 0; candidate < std::ssize(source); ++candidate) {
    const OperandAxis& role = axes.of(operand).axes[candidate];
    const bool corresponds =
        node.as<Reshape>() != nullptr
            ? source[candidate] == result[axis] &&
                  productBefore(source, candidate) == productBefore(result, axis)
            : role.role == AxisRole::Kept && role.resultAxis == axis;
    if (corresponds && source[candidate] != 1) return candidate;
  }
  return -1;
}

bool canCut(const Node& node, int axis) {
  if (node.result().dim(axis) == 1) return false;
  if (isElementwise(node) || isOneOf<Iota, Transpose, Slice, Broadcast, Bitcast, Gather,
                                     GatherTuples, GatherElements, DynamicSlice>(node)) {
    return true;
  }
  if (node.as<MatMul>() != nullptr) {
    // The tuned kernel is better at all but the smallest matrices.
    constexpr int64_t kMostProducts = 512;
    const Shape& shape = node.result().shape();
    const Dim products =
        productBefore(shape, axis) * productAfter(shape, axis) * node.operand(0).dim(-1);
    if (products.range().upper > kMostProducts) return false;
  }
  return isOneOf<Reshape, Reduce, ArgReduce, Cumulative, Softmax, Norm, Concat, Pad, UpdateSlice,
                 MatMul>(node) &&
         sourceAxis(node, node.op.axes(node.operands), 0, axis) >= 0;
}

/// Whether every call can afford to compute all of it.
bool isCheapWhole(const Node& node) {
  constexpr int64_t kFewElements = 256;
  const auto isSmall = [](Value value) {
    return !value || value.count().range().upper <= kFewElements;
  };
  if (isOneOf<Constant, Transpose, Slice, Broadcast>(node)) return true;
  const bool readsLittle =
      isOneOf<Gather, DynamicSlice>(node) || std::ranges::all_of(node.operands, isSmall);
  return node.regions.empty() && node.op.effect() == Effect::None && readsLittle &&
         std::ranges::all_of(node.results, isSmall);
}

int axisOfExtent(const Shape& shape, Dim extent, int preferred) {
  if (preferred < std::ssize(shape) && shape[preferred] == extent) return preferred;
  const auto found = std::ranges::find(shape, extent);
  return found != shape.end() ? static_cast<int>(found - shape.begin()) : -1;
}

}  // namespace

std::optional<ItemAxes> ItemAxes::endingAt(const Node& node, int axis) {
  ItemAxes result;
  if (canCut(node, axis)) {
    result.items_ = node.result().dim(axis);
    result.cut(node, axis);
    return result;
  }
  constexpr int64_t kMostPartialResults = 4096;
  if (node.as<Reduce>() == nullptr || node.operand(0).dim(axis) == 1 ||
      node.result().count().range().upper > kMostPartialResults) {
    return {};
  }
  result.items_ = node.operand(0).dim(axis);
  result.reducedAxis_ = axis;
  result.demand(node.operand(0), axis);
  return result;
}

std::optional<ItemAxes> ItemAxes::through(const Node& loop, int axis) {
  const Loop& op = *loop.as<Loop>();
  const Region& body = *loop.regions.front();
  ItemAxes result;
  result.isLoop_ = true;
  result.items_ = loop.result().dim(axis);
  std::vector<int> axes;
  for (const Value value : body.results) {
    const bool isStack = std::ssize(axes) >= op.carryCount;
    const Value whole = loop.results[axes.size()];
    const int own = axes.emplace_back(axisOfExtent(value.shape(), result.items_, axis));
    if (own < 0 || result.items_ == 1) return {};
    result.demand(value, own);
    result.axes_[whole.id()] = own + (isStack ? 1 : 0);
  }
  for (auto next = body.nodes.rbegin(); next != body.nodes.rend(); ++next) {
    if (!result.admits(**next) && !isCheapWhole(**next)) return {};
    result.take(**next);
  }
  for (int index = 0; index < op.carryCount; ++index) {
    const Value carry = body.parameters[1 + index];
    result.demand(carry, axes[index]);
    if (result.demanded_.at(carry.id()) < 0) return {};
    result.axes_[carry.id()] = axes[index];
  }
  return result;
}

void ItemAxes::demand(Value value, int axis) {
  const auto [entry, isNew] = demanded_.try_emplace(value.id(), axis);
  if (entry->second != axis) entry->second = -1;
  if (isNew && axis >= 0) cuts_.push_back({value.shape(), axis});
}

std::optional<int> ItemAxes::demandedAxis(const Node& node) const {
  std::optional<int> axis;
  for (const Value result : node.results) {
    const auto found = demanded_.find(result.id());
    if (found == demanded_.end()) continue;
    if (found->second < 0 || axis.value_or(found->second) != found->second) return {};
    axis = found->second;
  }
  return axis;
}

bool ItemAxes::admits(const Node& node) const {
  const std::optional<int> axis = demandedAxis(node);
  return axis && canCut(node, *axis);
}

void ItemAxes::take(const Node& node) {
  if (admits(node)) return cut(node, *demandedAxis(node));
  for (const Value operand : node.operands) {
    if (operand) demand(operand, -1);
  }
}

void ItemAxes::cut(const Node& node, int axis) {
  for (const Value result : node.results) axes_[result.id()] = axis;
  cuts_.push_back({node.result().shape(), axis});
  constexpr int64_t kShortRow = 8;
  const Axes axes = node.op.axes(node.operands);
  if (!isElementwise(node) && node.as<Reshape>() == nullptr && !node.operands.empty()) {
    const int source = sourceAxis(node, axes, 0, axis);
    const Dim row = source >= 0 ? maxOf(productAfter(node.operand(0).shape(), source),
                                        productAfter(node.result().shape(), axis))
                                : 1;
    takesRowsApart_ = takesRowsApart_ || (row != 1 && row.range().upper < kShortRow);
  }
  for (size_t index = 0; index < node.operands.size(); ++index) {
    if (node.operand(index)) demand(node.operand(index), sourceAxis(node, axes, index, axis));
  }
}

int ItemAxes::of(Value value) const {
  const auto found = axes_.find(value.id());
  return found != axes_.end() ? found->second : -1;
}

Dim ItemAxes::itemsPerTask() const {
  if (cuts_.empty()) return 1;
  // A loop goes over the same items again and again, so they should fit in the nearest cache.
  const int64_t elements = isLoop_ ? 2048 : 16384;
  constexpr int64_t kWholeVectors = 32;
  constexpr int64_t kLongRun = 256;
  Dim itemSize = 1;
  int64_t fewest = isReduced() ? 64 : 1;
  for (const auto& [shape, axis] : cuts_) {
    const Dim inner = productAfter(shape, axis);
    const Dim outer = productBefore(shape, axis);
    itemSize = maxOf(itemSize, outer * inner);
    // Items that lie in the columns of a matrix must still make runs that are worth fetching.
    if (outer != 1 && inner.isConstant() && inner != 0)
      fewest = std::max(fewest, kLongRun / inner.constant());
  }
  const Dim count = maxOf(floorDivide(elements, itemSize), fewest);
  const Dim rounded =
      maxOf(floorDivide(count, kWholeVectors) * kWholeVectors, minOf(count, kWholeVectors));
  return maxOf(minOf(rounded, items_), 1);
}

int64_t ItemAxes::typicalItemSize() const {
  constexpr int64_t kTypicalLength = 1024;
  constexpr int64_t kHuge = int64_t{1} << 30;
  int64_t largest = 0;
  for (const auto& [shape, axis] : cuts_) {
    int64_t size = 1;
    for (int other = 0; other < std::ssize(shape); ++other) {
      // A first axis that isn't fixed is often a batch of one.
      const int64_t guess = shape[other].isConstant() ? kHuge : other == 0 ? 1 : kTypicalLength;
      if (other != axis) size = std::min(size * std::min(shape[other].range().upper, guess), kHuge);
    }
    largest = std::max(largest, size);
  }
  return largest;
}

int bestItemAxis(std::span<const std::optional<ItemAxes>> candidates) {
  constexpr int64_t kFitsInCache = 65536;
  int best = -1;
  int64_t least = 0;
  for (int axis = 0; axis < std::ssize(candidates); ++axis) {
    if (!candidates[axis]) continue;
    const int64_t size = std::max(candidates[axis]->typicalItemSize(), kFitsInCache);
    if (best >= 0 && size >= least) continue;
    best = axis;
    least = size;
  }
  return best;
}

std::vector<std::optional<ItemAxes>> itemCandidates(const Node& node) {
  std::vector<std::optional<ItemAxes>> candidates;
  const auto* loop = node.as<Loop>();
  if (loop != nullptr && loop->carryCount == 0) return candidates;
  for (int axis = 0; axis < node.result().rank(); ++axis) {
    candidates.push_back(loop != nullptr ? ItemAxes::through(node, axis)
                                         : ItemAxes::endingAt(node, axis));
  }
  return candidates;
}

}  // namespace rlx::compiler::codegen
