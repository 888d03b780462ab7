// The gated delta networks of hybrid language models, and the gates around them.
#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"
#include "compiler/onnx/operators/standard/slicing.h"
#include "compiler/onnx/operators/standard/stateful.h"

namespace rlx::compiler {
namespace {

Term wideInput(const OnnxNode& node, Builder& b, size_t index) {
  return {b, widened(b, node.input(index))};
}

Value importGatedAdd(const OnnxNode& node, Builder& b) {
  refuseInputsFrom(node, 3, "gate_weight");
  return add(b, node.input(0), multiply(b, node.input(1), node.input(2)));
}

Value importScaledSilu(const OnnxNode& node, Builder& b) {
  const Term x = wideInput(node, b, 0);
  const Value scale = node.hasInput(1) ? cast(b, scalarInput(node, b, 1), x.element())
                                       : x.like(node.real("alpha", 1)).value();
  return (x * scale).apply(Function::Silu).as(node.input(0).element());
}

Value importGatedRmsNorm(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Value scale = wideInput(node, b, 1);
  Shape groups = x.shape();
  b.require(isEqual(modulo(x.dim(-1), scale.dim(0)), 0), "a width of {} is no multiple of {}",
            {x.dim(-1), scale.dim(0)});
  groups.back() = floorDivide(x.dim(-1), scale.dim(0));
  groups.push_back(scale.dim(0));
  const Norm norm{.subtractsMean = false, .epsilon = node.real("epsilon", 1e-5F)};
  const Term y(b, normalize(b, wideInput(node, b, 0).reshaped(groups), norm, -1, scale));
  const auto gate = node.choice<Function>(
      "activation",
      {{"silu", Function::Silu}, {"swish", Function::Silu}, {"sigmoid", Function::Sigmoid}});
  return (y.reshaped(x.shape()) * wideInput(node, b, 2).apply(gate)).as(x.element());
}

Values importLinearAttentionGate(const OnnxNode& node, Builder& b) {
  const Term decay =
      (wideInput(node, b, 0) + node.input(1)).apply(Function::Softplus) * node.input(2);
  return {decay.as(node.input(0).element()),
          node.usesOutput(1) ? applyFunction(b, Function::Sigmoid, {node.input(3)}) : Value()};
}

/// `raw` is [batch, tokens, heads, 1 or depth].
Value decayOf(const OnnxNode& node, Builder& b, Term raw) {
  enum class Gate : uint8_t { None, Softplus, Sigmoid };
  const auto gate = node.choice<Gate>("gate_activation", {{"none", Gate::None},
                                                          {"softplus", Gate::Softplus},
                                                          {"qwen", Gate::Softplus},
                                                          {"sigmoid", Gate::Sigmoid},
                                                          {"kda", Gate::Sigmoid}});
  if (gate == Gate::None) return raw;
  const Dim heads = raw.value().dim(2);
  const Term rate = wideInput(node, b, 7).reshaped({heads, 1}).apply(Function::Exp);
  const Term biased =
      raw + wideInput(node, b, 8).reshaped({heads, floorDivide(node.input(8).count(), heads)});
  if (gate == Gate::Softplus) return -rate * biased.apply(Function::Softplus);
  return (rate * biased).apply(Function::Sigmoid) * node.real("gate_lower_bound", -5);
}

Values importGatedDeltaNet(const OnnxNode& node, Builder& b) {
  if (node.hasInput(3)) fail("input 3 (cu_seqlens) is not supported");
  refuseOption(node, "state_update_capacity");
  refuseInputsFrom(node, 9, "capture_count or state_update_active");
  const Value given = node.input(0);
  const Value state = node.optionalInput(6);
  const bool isPacked = !node.hasInput(1);
  // Tokens are one axis, or batch and sequence.
  const int tokenAxes = given.rank() - (isPacked ? 1 : 2);
  if (tokenAxes != 1 && tokenAxes != 2) fail("the query can't be {}", given.type().text());
  if (!state && (isPacked || tokenAxes == 1)) fail("without initial_state its sizes are unknown");
  const Dim batch = tokenAxes == 2 ? given.dim(0) : state.dim(0);
  const Dim tokens = tokenAxes == 2 ? given.dim(1) : floorDivide(given.dim(0), maxOf(batch, 1));
  const auto byToken = [&](size_t index) {
    const Term x = wideInput(node, b, index);
    if (x.value().rank() <= tokenAxes) fail("input {} can't be {}", index, x.value().type().text());
    Shape shape = {batch, tokens};
    shape.insert(shape.end(), x.value().shape().begin() + tokenAxes, x.value().shape().end());
    return x.reshaped(shape).value();
  };

  LinearAttention operands{.q = byToken(0), .state = state ? moveAxis(b, state, 2, 3) : state};
  if (isPacked) {
    const Dim valueWidth = state.dim(1) * state.dim(2);
    const Dim heads = floorDivide(operands.q.dim(2) - valueWidth, state.dim(3) * 2);
    const Values parts =
        splitAxis(b, operands.q, 2, {heads * state.dim(3), heads * state.dim(3), valueWidth});
    operands.q = cutIntoHeads(b, parts[0], heads);
    operands.k = cutIntoHeads(b, parts[1], heads);
    operands.v = cutIntoHeads(b, parts[2], state.dim(1));
  } else {
    operands.k = byToken(1);
    operands.v = byToken(2);
  }
  for (Value* x : {&operands.q, &operands.k}) {
    if (!node.flag("qk_l2_norm")) break;
    constexpr double kEpsilon = 1e-12;
    const Term squares(b, reduce(b, *x, Reduction::SumOfSquares, {3}));
    *x = Term(b, *x) / (squares + kEpsilon).apply(Function::Sqrt);
  }
  if (node.hasInput(4)) {
    const Value raw = byToken(4);
    operands.decay = decayOf(node, b, {b, raw.rank() == 3 ? unsqueeze(b, raw, 3) : raw});
  }
  if (node.hasInput(5)) {
    const bool isRaw = node.choice<bool>("beta_activation", {{"none", false}, {"sigmoid", true}});
    operands.beta = isRaw ? applyFunction(b, Function::Sigmoid, {byToken(5)}) : byToken(5);
  }
  const Values results = attendLinearly(node, b, operands);
  Shape shape(given.shape().begin(), given.shape().begin() + tokenAxes);
  shape.insert(shape.end(), {results[0].dim(2), results[0].dim(3)});
  return {cast(b, reshape(b, results[0], shape), given.element()), moveAxis(b, results[1], 2, 3)};
}

}  // namespace

OperatorTable gatedOperators() {
  return {
      {kMicrosoftDomain, "GatedAdd", importGatedAdd},
      {kMicrosoftDomain, "GatedDeltaNet", importGatedDeltaNet},
      {kMicrosoftDomain, "GatedRMSNorm", importGatedRmsNorm},
      {kMicrosoftDomain, "LinearAttentionGate", importLinearAttentionGate},
      {kMicrosoftDomain, "ScaledSiLU", importScaledSilu},
  };
}

}  // namespace rlx::compiler
