#include "compiler/onnx/operators/standard/stateful.h"

#include <limits>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/node_call.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"
#include "compiler/onnx/operators/standard/heads.h"
#include "compiler/onnx/operators/standard/packed/packed.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

bool isMicrosofts(const OnnxNode& node) {
  return node.call().spec.domain == kMicrosoftDomain;
}

/// x[batch, tokens, some heads, depth] with `heads` heads.
Value withHeads(Builder& b, Value x, Dim heads) {
  if (x.dim(2) == heads) return x;
  b.require(isEqual(modulo(heads, x.dim(2)), 0), "{} heads can't share {}", {heads, x.dim(2)});
  return repeatAlong(b, x, 2, floorDivide(heads, x.dim(2)), heads);
}

void requireUpdateRule(const OnnxNode& node, const LinearAttention& operands) {
  const std::vector<std::string_view> rules = {"gated_delta", "gated", "delta", "linear"};
  const std::string_view rule = rules[node.choiceIndex("update_rule", rules)];
  const auto require = [&](Value given, std::string_view name, bool isNeeded) {
    if (static_cast<bool>(given) == isNeeded) return;
    fail("the update_rule \"{}\" {} {}", rule, isNeeded ? "needs" : "takes no", name);
  };
  require(operands.decay, "decay", rule.starts_with("gated"));
  require(operands.beta, "beta", rule.ends_with("delta"));
}

Values importLinearAttention(const OnnxNode& node, Builder& b) {
  if (isMicrosofts(node)) refuseOption(node, "state_window");
  const bool isExtended = !isMicrosofts(node) && node.opset() >= 29;
  const int64_t valueHeads = isExtended ? node.integer("v_num_heads", 0) : 0;
  const int64_t heads = valueHeads != 0 ? valueHeads : node.integer("kv_num_heads");
  const Value q = cutIntoHeads(b, node.input(0), node.integer("q_num_heads"));
  const Value past = node.optionalInput(3);
  const Values results = attendLinearly(
      node, b,
      {.q = q,
       .k = cutIntoHeads(b, node.input(1), floorDivide(node.input(1).dim(-1), q.dim(3))),
       .v = cutIntoHeads(b, node.input(2), heads),
       .decay = node.hasInput(4) ? cutIntoHeads(b, node.input(4), heads) : Value(),
       .beta = node.optionalInput(5),
       .state = past,
       .keepsStates = isExtended && node.usesOutput(2)});
  const Value y = results[0];
  Values outputs = {cast(b, reshape(b, y, {y.dim(0), y.dim(1), y.dim(2) * y.dim(3)}), q.element())};
  for (const Value state : std::span(results).subspan(1)) {
    outputs.push_back(cast(b, state, past ? past.element() : q.element()));
  }
  return outputs;
}

Values importCausalConvWithState(const OnnxNode& node, Builder& b) {
  const Value given = node.input(0);
  bool isChannelsLast = false;
  if (isMicrosofts(node)) {
    for (const char* name : {"input_channel_offset", "input_channels", "state_length",
                             "state_update_capacity", "state_window"}) {
      refuseOption(node, name);
    }
    refuseOption(node, "ndim", 1);
    refuseOption(node, "state_channels_last", -1);
    isChannelsLast = node.flag("channels_last");
  }
  if (given.rank() < 3 || (given.rank() > 3 && !isChannelsLast)) {
    fail("the input is {}, but must have rank 3", given.type().text());
  }
  const int64_t dilation =
      isMicrosofts(node) || node.opset() >= 29 ? node.integer("dilation", 1) : 1;
  if (dilation < 1) fail("the dilation must be positive");
  const int time = isChannelsLast ? 1 : 2;
  const Dim length = given.dim(time);
  const Dim taps = node.input(1).dim(-1);
  b.require(isLess(0, taps), "the kernel is empty");
  Shape stateShape = given.shape();
  stateShape[time] = (taps - 1) * dilation;
  const Value past = node.hasInput(3) ? withShape(b, node.input(3), "past_state", stateShape)
                                      : broadcastTo(b, scalarLike(b, 0, given), stateShape);
  const auto asImage = [&](Value x) {
    x = moveAxis(b, x, time, 1);
    return reshape(b, x, {x.dim(0), x.dim(1), product(std::span(x.shape()).subspan(2))});
  };
  const auto asGiven = [&](Value x, const Shape& shape) {
    return reshape(b, moveAxis(b, cast(b, x, given.element()), 1, time), shape);
  };
  const Value history = concat(b, {asImage(past), asImage(given)}, 1);
  const Dim channels = history.dim(2);
  // The groups of a convolution are fixed, and the weights have their number.
  const Dim groups = node.input(1).dim(0);
  if (!groups.isConstant()) fail("the number of channels must be fixed");
  const Value weights = withShape(b, node.input(1), "weight", {channels, 1, taps});
  // Without new tokens the history is one short of a window.
  const Sliding sliding{{1}, {dilation}, {0}, {isEqual(length, 0)}};
  Term y(b, convolve(b, widened(b, history), transpose(b, widened(b, weights), {2, 1, 0}), sliding,
                     groups.constant()));
  if (node.hasInput(2)) y = y + widened(b, withShape(b, node.input(2), "bias", {groups}));
  if (node.choiceIndex("activation", {"none", "silu", "swish"}) != 0) y = y.apply(Function::Silu);
  return {asGiven(sliceAxis(b, y, 1, 0, length), given.shape()),
          asGiven(sliceAxis(b, history, 1, length, stateShape[time]), stateShape)};
}

Value importLogCumSumExp(const OnnxNode& node, Builder& b) {
  const int axis = node.axis("axis", 0);
  if (!isFloat(node.input(0).element()))
    fail("it takes floats, not {}", node.input(0).type().text());
  // In float32, a long run of small terms would each be rounded away.
  const Value x = moveAxis(b, cast(b, node.input(0), Float64), axis, 0);
  const Value nothing = scalar(b, -std::numeric_limits<double>::infinity(), Float64);
  const LoopInputs inputs{
      .maxTrips = x.dim(0),
      .carries = {broadcastTo(b, nothing, {x.shape().begin() + 1, x.shape().end()})},
      .scanned = {x}};
  const auto body = [&](Value /*trip*/, const Values& sums, const Values& rows) {
    const Term sum(b, sums[0]);
    // The difference of equal infinities is NaN.
    const Term gap =
        choose(equals(sum, rows[0]), sum.like(0), (sum - rows[0]).apply(Function::Abs));
    const Term next = atLeast(sum, rows[0]) + (-gap).apply(Function::Exp).apply(Function::Log1p);
    return Values{next, next};
  };
  return cast(b, moveAxis(b, buildLoop(b, inputs, body)[1], 0, axis), node.input(0).element());
}

}  // namespace

Value cutIntoHeads(Builder& b, Value x, Dim heads) {
  return moveAxis(b, splitHeads(b, x, heads), 1, 2);
}

Values attendLinearly(const OnnxNode& node, Builder& b, const LinearAttention& operands) {
  requireUpdateRule(node, operands);
  const Dim batch = operands.q.dim(0);
  const Dim tokens = operands.q.dim(1);
  const Dim depth = operands.q.dim(3);
  const Dim heads = operands.v.dim(2);
  const Dim valueDepth = operands.v.dim(3);
  const Dim resultHeads = maxOf(heads, operands.q.dim(2));
  b.require(isEqual(modulo(resultHeads, heads), 0), "{} heads can't share {}",
            {resultHeads, heads});
  // Each trip sees a matrix for each batch and head.
  const auto byToken = [&](Value x, std::string_view name, Dim rows, Dim columns) {
    x = withShape(b, x, name, {batch, tokens, x.dim(2), x.dim(3)});
    return moveAxis(b, reshape(b, cast(b, x, Float32), {batch, tokens, heads, rows, columns}), 1,
                    0);
  };
  const Shape stateShape = {batch, heads, depth, valueDepth};
  LoopInputs inputs{.maxTrips = tokens};
  inputs.carries = {operands.state
                        ? cast(b, withShape(b, operands.state, "the state", stateShape), Float32)
                        : broadcastTo(b, scalar(b, 0, Float32), stateShape)};
  inputs.scanned = {byToken(withHeads(b, operands.q, resultHeads), "query",
                            floorDivide(resultHeads, heads), depth),
                    byToken(withHeads(b, operands.k, heads), "key", 1, depth),
                    byToken(operands.v, "value", 1, valueDepth)};
  if (operands.decay) {
    const Value factors = applyFunction(b, Function::Exp, {cast(b, operands.decay, Float32)});
    inputs.scanned.push_back(byToken(factors, "decay", factors.dim(3), 1));
  }
  if (operands.beta) {
    const Value rates = broadcastTo(b, operands.beta, {batch, tokens, heads});
    inputs.scanned.push_back(byToken(unsqueeze(b, rates, 3), "beta", 1, 1));
  }
  const auto body = [&](Value /*trip*/, const Values& states, const Values& rows) {
    Term state(b, states[0]);
    if (operands.decay) state = state * broadcastTo(b, rows[3], stateShape);
    Term update(b, rows[2]);
    if (operands.beta) update = (update - matMul(b, rows[1], state)) * rows.back();
    state = state + update * moveAxis(b, rows[1], 2, 3);
    Values results = {state, matMul(b, rows[0], state)};
    if (operands.keepsStates) results.push_back(state);
    return results;
  };
  const Values last = buildLoop(b, inputs, body);
  const Term y(b, reshape(b, moveAxis(b, last[1], 0, 1), {batch, tokens, resultHeads, valueDepth}));
  const double scale = node.real("scale", 0);
  Values results = {scale != 0 ? y * scale : y / y.likeDim(depth).apply(Function::Sqrt), last[0]};
  if (operands.keepsStates) results.push_back(moveAxis(b, last[2], 0, 1));
  return results;
}

OperatorTable statefulOperators() {
  OperatorTable table = {{kOnnxDomain, "LogCumSumExp", importLogCumSumExp}};
  for (const std::string_view domain : {kOnnxDomain, kMicrosoftDomain}) {
    table.push_back({domain, "CausalConvWithState", importCausalConvWithState});
    table.push_back({domain, "LinearAttention", importLinearAttention});
  }
  return table;
}

}  // namespace rlx::compiler
