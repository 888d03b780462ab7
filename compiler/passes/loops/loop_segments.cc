#include "compiler/passes/loops/loop_segments.h"

#include <algorithm>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Values buildInSegments(Builder& b, const Loop& loop, const Values& carries, const Values& wholes,
                       Dim length, const SegmentBody& body) {
  const Dim segments = floorDivide(loop.maxTrips, length);
  const Dim covered = segments * length;
  const Dim left = loop.maxTrips - covered;
  LoopInputs inputs{
      .maxTrips = segments, .carries = carries, .reversedStacks = loop.reversedStacks};
  Values rests;
  for (const Value whole : wholes) {
    Shape shape = whole.shape();
    shape.front() = length;
    shape.insert(shape.begin(), segments);
    inputs.scanned.push_back(reshape(b, sliceAxis(b, whole, 0, 0, covered), shape));
    rests.push_back(sliceAxis(b, whole, 0, covered, left));
  }
  Values heads = buildLoop(b, inputs, [&](Value trip, const Values& current, const Values& rows) {
    return body({multiply(b, trip, dimScalar(b, length)), length, current, rows});
  });
  for (size_t index = carries.size(); index < heads.size(); ++index) {
    Shape shape = loop.stackShapes[index - carries.size()];
    shape.front() = covered;
    heads[index] = reshape(b, heads[index], shape);
  }
  if (left == 0) return heads;

  const Values reached(heads.begin(), heads.begin() + loop.carryCount);
  Values results = body({dimScalar(b, covered), left, reached, rests});
  for (size_t index = carries.size(); index < results.size(); ++index) {
    Values parts = {heads[index], results[index]};
    if (loop.reversedStacks[index - carries.size()]) std::ranges::reverse(parts);
    results[index] = concat(b, parts, 0);
  }
  return results;
}

Value inTripOrder(Builder& b, const Loop& loop, size_t index, Value whole) {
  const bool isReversed = loop.reversedInputs[index];
  return sliceAxis(b, whole, 0, isReversed ? loop.maxTrips - 1 : 0, loop.maxTrips,
                   isReversed ? -1 : 1);
}

}  // namespace rlx::compiler
