#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/attention_mask.h"
#include "compiler/passes/patterns/attention_pattern.h"
#include "compiler/passes/patterns/passes.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

using Kind = ScoreStep::Kind;

/// How the leading axes, however the graph groups them, are seen as two.
struct Frame {
  Dim batch;
  Dim heads;
};

Value ungrouped(Value matrices) {
  return regroupsMatrices(matrices) ? sourceOf(matrices) : matrices;
}

/// Prefers a grouping that the graph already has, since any other may cost a copy.
Frame chooseFrame(const AttentionPattern& pattern, Value q) {
  std::vector<Shape> candidates = {pattern.scoringLeading};
  for (const ScoreStep& step : pattern.steps) candidates.push_back(step.leading);
  if (leadingOf(q) == pattern.scoringLeading) candidates.push_back(leadingOf(ungrouped(q)));
  for (const Shape& leading : candidates) {
    if (leading.size() == 2) return {leading[0], leading[1]};
  }
  const std::span leading(pattern.scoringLeading);
  if (leading.empty()) return {1, 1};
  return {product(leading.first(leading.size() - 1)), leading.back()};
}

/// Matrices that broadcast to `leading`, as rank 4 that broadcasts to the frame.
Value inFrame(Builder& b, Value matrices, Shape leading, Frame frame) {
  Shape own = leadingOf(matrices);
  if (leading == Shape{frame.batch, frame.heads}) return matrices;
  if (product(own) == 1) return reshape(b, matrices, {1, 1, matrices.dim(-2), matrices.dim(-1)});
  if (leading.back() == frame.heads) {
    frame.heads = leading.back() = own.back();
    own.pop_back();
    if (product(own) == 1) {
      std::fill(leading.begin(), leading.end() - 1, 1);
      frame.batch = 1;
    }
  }
  leading.push_back(matrices.dim(-2));
  leading.push_back(matrices.dim(-1));
  return reshape(b, broadcastTo(b, matrices, leading),
                 {frame.batch, frame.heads, matrices.dim(-2), matrices.dim(-1)});
}

/// Takes widening casts, and scales if there is a `scale` to take them, out from under views.
Value peeled(Builder& b, Value value, std::optional<ElementType> narrow, double* scale,
             int depth = 0) {
  constexpr int kMaxDepth = 8;
  if (depth == kMaxDepth) return value;
  const std::optional<WithNumber> scaled = scalingOf(value);
  if (scale != nullptr && scaled) {
    *scale *= scaled->number;
    return peeled(b, scaled->value, narrow, scale, depth + 1);
  }
  if (value.element() == ElementType::Float32 && changesPrecision(value, narrow)) {
    return peeled(b, sourceOf(value), narrow, scale, depth + 1);
  }
  if (producedBy<Reshape>(value) == nullptr && producedBy<Transpose>(value) == nullptr)
    return value;
  const Value source = peeled(b, sourceOf(value), narrow, scale, depth + 1);
  return source == sourceOf(value) ? value : b.add(value.producer()->op, {source});
}

/// Transposes each matrix, and undoes a transpose even where it was done in another grouping.
Value transposedMatrices(Builder& b, Value matrices) {
  Shape shape = matrices.shape();
  std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
  return reshape(b, moveAxis(b, ungrouped(matrices), -1, -2), shape);
}

/// Keys or values of rank 4, before each head was repeated for the heads that share it.
Value withoutRepeatedHeads(Builder& b, Value heads) {
  const Value repeated = ungrouped(heads);
  if (producedBy<Broadcast>(repeated) == nullptr) return heads;
  const Value source = sourceOf(repeated);
  if (repeated == heads) return source;
  if (source.rank() != 5 || source.dim(2) != 1 || source.dim(1) != repeated.dim(1) ||
      repeated.dim(0) != heads.dim(0)) {
    return heads;
  }
  return squeeze(b, source, 2);
}

/// Combines the pattern's steps into the attributes of `op` and a mask, which may be null.
Value combineSteps(Rewriter& rewriter, const AttentionPattern& pattern, Frame frame,
                   Attention& op) {
  Builder& b = rewriter.builder();
  const auto number = [&](double value) { return scalar(b, value, ElementType::Float32); };
  Value mask;
  for (const ScoreStep& step : pattern.steps) {
    Value operand = rewriter.mapped(step.operand);
    if (operand && !step.order.empty()) operand = transpose(b, operand, step.order);
    if (operand) operand = inFrame(b, operand, step.leading, frame);
    if (step.kind == Kind::Add || step.kind == Kind::Subtract) {
      operand = cast(b, operand, ElementType::Float32);
      if (step.kind == Kind::Subtract) operand = applyFunction(b, Function::Negate, {operand});
      mask = mask ? add(b, mask, operand) : operand;
    } else if (step.fills()) {
      Values choices = {operand, number(step.number), mask ? mask : number(0)};
      if (step.kind == Kind::FillUnless) std::swap(choices[1], choices[2]);
      mask = applyFunction(b, Function::Select, choices);
    } else if (step.kind == Kind::Tanh) {
      op.cap = 1;
    } else if (step.kind == Kind::Scale) {
      op.scale = static_cast<float>(op.scale * step.number);
      op.cap = static_cast<float>(op.cap * step.number);
      if (mask) mask = multiply(b, mask, number(step.number));
    } else if (mask) {
      mask = maximum(b, mask, number(step.number));
    }
  }
  return mask;
}

/// The result of `mixing`, in `narrow` if that is given. Null where the operands are of other
/// types. Keys and values may also be of the type `cached`.
Value buildAttention(Rewriter& rewriter, const Node& mixing, const AttentionPattern& pattern,
                     std::optional<ElementType> narrow, std::optional<ElementType> cached) {
  Builder& b = rewriter.builder();
  double scale = 1;
  Values factors = rewriter.mapped(pattern.scoring->operands);
  if (pattern.isScoringTransposed) {
    factors = {moveAxis(b, factors[1], -1, -2), moveAxis(b, factors[0], -1, -2)};
  }
  Value q = peeled(b, factors[0], narrow, &scale);
  Value k = peeled(b, factors[1], cached, &scale);
  Value v = peeled(b, rewriter.mapped(mixing.operands[1]), cached, nullptr);
  const auto fits = [&](Value x) { return x.element() == narrow.value_or(ElementType::Float32); };
  if (!fits(q) || (narrow && (!fits(k) || !fits(v)))) return {};

  const Frame frame = chooseFrame(pattern, q);
  Attention op{.scale = static_cast<float>(scale),
               .maskReplaces = pattern.maskReplaces,
               .zeroesNan = pattern.zeroesNan};
  const Value mask = combineSteps(rewriter, pattern, frame, op);
  const bool caps = std::ranges::count(pattern.steps, Kind::Tanh, &ScoreStep::kind) > 0;
  if (!std::isnormal(op.scale) || (caps && !std::isnormal(op.cap))) return {};

  const Dim keys = v.dim(-2);
  q = inFrame(b, q, pattern.scoringLeading, frame);
  k = inFrame(b, transposedMatrices(b, k), pattern.scoringLeading, frame);
  v = inFrame(b, v, leadingOf(mixing.result()), frame);
  Dim keyHeads = frame.heads;
  const Value sharedKeys = withoutRepeatedHeads(b, k);
  const Value sharedValues = withoutRepeatedHeads(b, v);
  const Dim distinct = sharedKeys.dim(1);
  const auto hasEveryHead = [&](Value x) { return x.dim(1) == frame.heads; };
  if (distinct == sharedValues.dim(1) && (distinct == 1 || (hasEveryHead(k) && hasEveryHead(v)))) {
    keyHeads = distinct;
  }
  const bool isShared = keyHeads != frame.heads;
  Values operands = {
      broadcastTo(b, q, {frame.batch, frame.heads, mixing.result().dim(-2), q.dim(-1)}),
      broadcastTo(b, isShared ? sharedKeys : k, {frame.batch, keyHeads, keys, k.dim(-1)}),
      broadcastTo(b, isShared ? sharedValues : v, {frame.batch, keyHeads, keys, v.dim(-1)})};
  if (mask) {
    MaskOperands inlined = inlineMask(b, mask);
    op.maskProgram = std::move(inlined.program);
    operands.insert(operands.end(), inlined.inputs.begin(), inlined.inputs.end());
  }
  return transpose(b, b.add(op, operands), {0, 2, 1, 3});
}

bool recognize(bool mixesTypes, Rewriter& rewriter, const Node& node) {
  // Products of narrow floats are carried out in float32, so their pattern ends with a cast.
  const Node* mixing = &node;
  std::optional<ElementType> narrow;
  if (node.as<Elementwise>() != nullptr) {
    narrow = node.result().element();
    if (!suitsAttention(*narrow) || !changesPrecision(node.result(), narrow) ||
        rewriter.uses().soleUser(node.operands[0]) != &node) {
      return false;
    }
    mixing = node.operands[0].producer();
  }
  if (mixing == nullptr) return false;
  const std::optional<AttentionPattern> pattern = findAttention(rewriter.uses(), *mixing, narrow);
  if (!pattern) return false;
  const auto cached = !narrow && mixesTypes ? ElementType::Float16 : narrow;
  const Value result = buildAttention(rewriter, *mixing, *pattern, narrow, cached);
  if (result) rewriter.replace(node.result(), result);
  return static_cast<bool>(result);
}

}  // namespace

Graph recognizeAttention(Graph graph, const Target& target) {
  if (!has<Softmax>(graph) || !has<MatMul>(graph)) return graph;
  return Rewriter::rewrite(graph, std::bind_front(recognize, target.isCpu()));
}

}  // namespace rlx::compiler
