// Builds a counted loop as a loop over segments of its trips.
#pragma once

#include <functional>

#include "compiler/ir/ops/control.h"

namespace rlx::compiler {

/// Consecutive trips of a loop.
struct Segment {
  Value firstTrip;  ///< An int64 scalar.
  Dim trips;
  Values carries;
  Values wholes;  ///< The rows that these trips read, in their order.
};

/// Runs a segment's trips, and gives the carries and the stacks as the whole loop would.
using SegmentBody = std::function<Values(const Segment& segment)>;

/// The results of `loop`, by a loop over whole segments of `length` trips and then one segment of
/// the trips that are left. The loop is not conditional and defines no symbols. `wholes` have a row
/// for each of its trips, in their order.
Values buildInSegments(Builder& b, const Loop& loop, const Values& carries, const Values& wholes,
                       Dim length, const SegmentBody& body);

/// `whole`, which is scanned input `index` of the loop, with its rows in the order of the trips.
Value inTripOrder(Builder& b, const Loop& loop, size_t index, Value whole);

}  // namespace rlx::compiler
