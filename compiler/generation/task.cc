#include "compiler/generation/task.h"

#include <algorithm>
#include <utility>

#include "compiler/generation/tallies.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/host.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/loops/append_in_place.h"

namespace rlx::compiler {
namespace {

Values withoutNulls(Values values) {
  std::erase(values, Value());
  return values;
}

/// `values`, with nulls where `pattern` has them.
Values spreadLike(const Values& pattern, std::span<const Value> values) {
  Values spread;
  auto next = values.begin();
  for (const Value value : pattern) spread.push_back(value ? *next++ : Value());
  return spread;
}

}  // namespace

// Not made with buildLoop, which would import the decoder twice to find that the length changes.
Values buildReadingLoop(const Task& task, const Reading& reading, const Values& carries,
                        const ReadingStep& step) {
  Builder& b = task.b;
  const int64_t least = std::min(reading.start.range().lower, task.maxLength - 1);
  const Dim past =
      b.graph().dims()->symbol("past", {std::max<int64_t>(least, 0), task.maxLength - 1});
  Values operands = withoutNulls(carries);
  Types parameters = typesOf(operands);
  operands.push_back(lengthMarker(b, reading.start));
  parameters.insert(parameters.begin(), {ElementType::Int64, {}});
  parameters.push_back({ElementType::Uint8, {past, 0}});
  Regions body;
  body.push_back(b.buildRegion(parameters, [&](const Values& values) {
    Values next = withoutNulls(step(past, spreadLike(carries, std::span(values).subspan(1))));
    next.push_back(lengthMarker(b, past + reading.count(past)));
    return next;
  }));
  const Loop op{.maxTrips = reading.trips,
                .conditional = reading.isConditional,
                .carryCount = static_cast<int>(operands.size()),
                .symbols = {past}};
  return spreadLike(carries, b.addNode(op, operands, std::move(body)));
}

DecoderOutputs readToken(const Task& task, Dim past, DecoderInputs inputs) {
  Builder& b = task.b;
  const Request& request = task.request;
  const auto ofRows = [&](Value all) {
    return inputs.sources ? gather(b, all, squeeze(b, inputs.sources, 1), 0) : all;
  };
  const Term padding =
      integerOf(b, request.prompt()) - reduce(b, request.mask, Reduction::Sum, {1});
  inputs.positions = integerOf(b, past) - ofRows(padding);
  const Value wholeMask = pad(b, request.mask, dimScalar(b, 1), {0, 0}, {0, task.laterTokens()});
  const auto soFar = [&](Value mask) { return sliceAxis(b, mask, 1, 0, past + 1); };
  inputs.mask = task.isOnDevice ? soFar(ofRows(wholeMask)) : ofRows(soFar(wholeMask));
  inputs.memory = task.memoryIfAny();
  return task.decoder.call(inputs);
}

Value startTexts(const Task& task) {
  const Request& request = task.request;
  const Value last = sliceAxis(task.b, request.tokens, 1, request.prompt() - 1, 1);
  const Value room = broadcastTo(task.b, last, {request.batch(), 1 + task.laterTokens()});
  return concat(task.b, {request.tokens, room}, 1);
}

Value filledPart(const Task& task, Value x, Dim width) {
  return x && !task.isOnDevice ? sliceAxis(task.b, x, x.rank() - 1, 0, width) : x;
}

Value withColumn(Builder& b, Value matrix, Dim place, Value column) {
  const Value places = broadcastTo(b, dimScalar(b, place), column.shape());
  return scatterElements(b, matrix, places, column, -1, ScatterMode::Replace);
}

Value announce(Builder& b, Value tokens) {
  return b.add(Hook{"token"}, {squeeze(b, tokens, 1)});
}

}  // namespace rlx::compiler
