// A loop's body, rewritten so that no shape in it changes from trip to trip.
#pragma once

#include <unordered_map>

#include "compiler/ir/rewriter.h"
#include "compiler/passes/device/trip_dims.h"

namespace rlx::compiler {

/// An extent that varies becomes its *capacity*, the greatest that it has on any trip. A tensor's
/// elements lie at the start of each such axis. The *padding* after them may hold anything, NaN
/// too, so it is overwritten before any use that could mix it with the elements or fail on it.
class PaddedBody {
 public:
  /// `trip` is the new body's parameter. The old body's parameters have been replaced.
  PaddedBody(Rewriter& rewriter, const TripDims& dims, Value trip)
      : rewriter_(rewriter), b_(rewriter.builder()), dims_(dims), trip_(trip) {}

  /// Adds what the old node does to the new body. Throws CompileError, whose message can follow
  /// "because", where it has no such form. A check is not for this class.
  void rewrite(const Node& node);

 private:
  Value rewriteVarying(const Node& node);
  /// For a primitive that keeps or reduces every axis that varies.
  Value rewriteByAxes(const Node& node);

  // These know what to do where a fixed axis varies.
  Value mean(const Node& node);
  Value attend(const Node& node);

  // In padded_movement.cc.
  Value rewriteMovement(const Node& node);
  Value slice(const Node& node);
  Value reshapeAnyhow(Value x, const Shape& target);
  Value join(const Values& parts, const Shape& extents, int axis);
  Value padEdges(const Node& node);
  Value update(const Node& node);
  Value gatherAlong(const Node& node, int axis);

  /// The new value for an old one, at capacity.
  Value padded(Value old) const;
  Values padded(const Values& old) const;
  /// As `padded`, with `fill` in the padding of these axes, or of all.
  Value filled(Value old, Value fill, const std::vector<int>& axes);
  Value filled(Value old, Value fill);
  /// `value`, which is new, with `fill` from `length` on along one axis.
  Value fillAxis(Value value, int axis, Dim length, Value fill);

  Dim capacityOf(Dim extent) const;
  Shape capacityOf(const Shape& shape) const;
  Value tensorOf(Dim dim) { return dims_.tensorOf(b_, dim, trip_); }
  /// 0, 1, 2 and so on along one axis of a tensor of that rank.
  Value positions(Dim count, int axis, int rank);
  /// Requires that which of the first axes are repeated doesn't depend on the trip.
  void requireSteadyBroadcast(Value operand, const Shape& shape) const;
  void requireSteadyRepeat(Dim extent, Dim repeated) const;
  [[noreturn]] static void refuse(const Node& node);

  Rewriter& rewriter_;
  Builder& b_;
  const TripDims& dims_;
  Value trip_;
  std::unordered_map<uint32_t, Value> padded_;  ///< Of the old values whose shapes vary.
};

}  // namespace rlx::compiler
