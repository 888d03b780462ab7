#include "compiler/passes/loops/trip_blocks.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Dim lowestStart(const TripBlocks& blocks) {
  return blocks.isReversed() ? blocks.first + (blocks.trips - 1) * blocks.step : blocks.first;
}

Values startsOutside(Rewriter& rewriter, const TripBlocks& blocks, Dim along) {
  Builder& b = rewriter.builder();
  Values starts;
  for (const Value start : blocks.starts) {
    const std::optional<Shape> known = knownDims(start);
    starts.push_back(known ? dimScalar(b, known->front()) : rewriter.mapped(start));
  }
  starts[blocks.axis] = dimScalar(b, along);
  return starts;
}

/// Of all the blocks side by side.
Shape joinedShape(const TripBlocks& blocks) {
  Shape shape = blocks.shape;
  shape[blocks.axis] = blocks.trips * blocks.size();
  return shape;
}

/// The block's shape and its start along every axis, whatever these follow.
std::optional<TripBlocks> blockOf(const Node& node) {
  if (const auto* read = node.as<DynamicSlice>()) {
    return TripBlocks{.shape = read->shape, .starts = startsOf(node)};
  }
  if (node.as<DynamicUpdateSlice>() != nullptr) {
    return TripBlocks{.shape = node.operand(1).shape(), .starts = startsOf(node)};
  }
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || node.operand(1).count() != 1) return {};
  TripBlocks block{.shape = node.operand(0).shape(), .starts = Values(node.operand(0).rank())};
  block.shape[gather->axis] = 1;
  block.starts[gather->axis] = node.operand(1);
  return block;
}

/// The one axis whose start is not the same on every trip.
std::optional<int> movingAxis(const TripBlocks& block, Value x, const Region& body,
                              const LoopExit& exit) {
  std::optional<int> moving;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!exit.knows(block.shape[axis]) || !exit.knows(x.dim(axis))) return {};
    const Value start = block.starts[axis];
    const std::optional<Shape> known = knownDims(start);
    if (!start || start.region() != &body || (known && exit.knows(known->front()))) {
      // A loop of no trips doesn't require the block to fit.
      if (isAtMost(block.shape[axis], x.dim(axis)) != 1 && !exit.surelyRuns()) return {};
    } else if (moving) {
      return {};
    } else {
      moving = axis;
    }
  }
  return moving;
}

}  // namespace

Shape TripBlocks::rowShape() const {
  Shape row = shape;
  if (size() == 1) row.erase(row.begin() + axis);
  return row;
}

Value TripBlocks::read(Rewriter& rewriter, Value x) const {
  Builder& b = rewriter.builder();
  const Value span =
      sliceAxis(b, x, axis, lowestStart(*this), trips * size(), size() == 1 ? std::abs(step) : 1);
  const Value joined = dynamicSlice(b, span, startsOutside(rewriter, *this, 0), joinedShape(*this));
  Shape split = rowShape();
  split.insert(split.begin() + axis, trips);
  return moveAxis(b, reshape(b, joined, split), axis, 0);
}

Value TripBlocks::write(Rewriter& rewriter, Value x, Value rows) const {
  Builder& b = rewriter.builder();
  const Value joined = reshape(b, moveAxis(b, rows, 0, axis), joinedShape(*this));
  const Dim before = lowestStart(*this);
  const Dim after = x.dim(axis) - before - joined.dim(axis);
  const bool isMostOfIt = isAtMost(0, before) == 1 && isAtMost(0, after) == 1 &&
                          isAtMost(before + after, joined.dim(axis)) == 1;
  if (axis == 0 && isMostOfIt && std::ranges::count(starts, Value()) == x.rank()) {
    // A loop writes its stack straight into a Concat's result.
    return concat(
        b, {sliceAxis(b, x, 0, 0, before), joined, sliceAxis(b, x, 0, x.dim(0) - after, after)}, 0);
  }
  return dynamicUpdateSlice(b, x, joined, startsOutside(rewriter, *this, before));
}

Value TripBlocks::readBefore(Rewriter& rewriter, Value x, int64_t tripsBefore) const {
  Builder& b = rewriter.builder();
  const Values at = startsOutside(rewriter, *this, first - step * tripsBefore);
  return reshape(b, dynamicSlice(b, x, at, shape), rowShape());
}

std::optional<TripBlocks> tripBlocksOf(const Node& node, const Node& loop, const LoopExit& exit,
                                       IndexRanges& ranges) {
  std::optional<TripBlocks> blocks = blockOf(node);
  if (!blocks || node.operand(0).rank() >= kMaxRank) return {};
  const Region& body = *loop.regions.front();
  const std::optional<int> axis = movingAxis(*blocks, node.operand(0), body, exit);
  if (!axis) return {};
  const Value start = std::exchange(blocks->starts[*axis], Value());
  const Linear linear = ranges.linearOf(start);
  if (linear.variable != body.parameters.front() || !linear.scale.isConstant() ||
      std::abs(linear.scale.constant()) > kMaxExtent || !exit.knows(linear.offset)) {
    return {};
  }
  blocks->axis = *axis;
  blocks->first = linear.offset;
  blocks->step = linear.scale.constant();
  blocks->trips = loop.as<Loop>()->maxTrips;
  if (blocks->size() != 1 && blocks->leavesGaps()) return {};

  const std::optional<Bounds> bounds = ranges.boundsOf(linear);
  if (!bounds || isAtMost(0, bounds->lowest) != 1) return {};
  // An int64 that lies inside an axis has not wrapped.
  if (start.element() == ElementType::Int32 && !ranges.fits(*bounds, start.element())) return {};
  const Dim fits = isAtMost(bounds->highest, node.operand(0).dim(*axis) - blocks->size());
  if (fits == 1) return blocks;
  if (fits == 0 || node.as<Gather>() == nullptr) return {};
  blocks->checkedIndex = bounds->highest;
  return blocks;
}

}  // namespace rlx::compiler
