#include "compiler/onnx/operators/standard/heads.h"

#include <cmath>
#include <limits>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Value inComputeType(Builder& b, Value x) {
  return cast(b, x, computeTypeOf(x.element()));
}

Value repeatHeads(Builder& b, Value x, Dim heads) {
  if (x.dim(1) == heads) return x;
  b.require(isEqual(modulo(heads, x.dim(1)), 0), "{} query heads can't share {} key heads",
            {heads, x.dim(1)});
  const Shape grouped = {x.dim(0), x.dim(1), floorDivide(heads, x.dim(1)), x.dim(2), x.dim(3)};
  return reshape(b, broadcastTo(b, unsqueeze(b, x, 2), grouped),
                 {x.dim(0), heads, x.dim(2), x.dim(3)});
}

Value scaleOf(Builder& b, const ScoreRecipe& recipe, Dim depth, ElementType element) {
  if (recipe.scale) return scalar(b, *recipe.scale, element);
  return divide(b, scalar(b, 1, element),
                applyFunction(b, Function::Sqrt, {dimScalar(b, depth, element)}));
}

Value maskScores(Builder& b, Value scores, const ScoreRecipe& recipe) {
  const Shape shape = scores.shape();
  const auto fitted = [&](Value mask) { return broadcastTo(b, mask, shape); };
  for (const Value bias : recipe.biases) {
    scores = add(b, scores, fitted(cast(b, bias, scores.element())));
  }
  if (recipe.conditions.empty()) return scores;
  Value isSeen = scalar(b, 1, ElementType::Bool);
  for (const Value condition : recipe.conditions) {
    isSeen = applyFunction(b, Function::And, {isSeen, fitted(condition)});
  }
  const Value hidden = scalarLike(b, -std::numeric_limits<double>::infinity(), scores);
  return add(b, scores, where(b, isSeen, scalarLike(b, 0, scores), hidden));
}

Value weigh(Builder& b, Value scores, const ScoreRecipe& recipe) {
  if (recipe.sinks) {
    const Value sinks =
        reshape(b, cast(b, recipe.sinks, scores.element()), {recipe.sinks.count(), 1, 1});
    const Value column = broadcastTo(b, sinks, {scores.dim(0), scores.dim(1), scores.dim(2), 1});
    return sliceAxis(b, softmax(b, concat(b, {scores, column}, 3), 3), 3, 0, scores.dim(3));
  }
  return softmax(b, scores, 3);
}

}  // namespace

Value splitHeads(Builder& b, Value x, Dim heads) {
  if (x.rank() != 3) fail("expected [batch, sequence, hidden], not {}", x.type().text());
  b.require(isLess(0, heads), "the number of heads must be positive, not {}", {heads});
  b.require(isEqual(modulo(x.dim(2), heads), 0), "a width of {} can't be split into {} heads",
            {x.dim(2), heads});
  const Value split = reshape(b, x, {x.dim(0), x.dim(1), heads, floorDivide(x.dim(2), heads)});
  return transpose(b, split, {0, 2, 1, 3});
}

Value mergeHeads(Builder& b, Value x) {
  return reshape(b, transpose(b, x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value appendToPast(Builder& b, Value past, Value x) {
  return past ? concat(b, {past, x}, 2) : x;
}

Value keyPositions(Builder& b, Dim keys) {
  return withRank(b, iota(b, keys), 4);
}

Value queryPositions(Builder& b, Dim queries, Value first) {
  return add(b, reshape(b, iota(b, queries), {1, 1, queries, 1}), perBatch(b, first));
}

Value perBatch(Builder& b, Value x) {
  return reshape(b, cast(b, x, ElementType::Int64), {x.count(), 1, 1, 1});
}

SpelledAttention spellAttention(Builder& b, Value q, Value k, Value v, const ScoreRecipe& recipe) {
  for (const Value x : {q, k, v}) {
    if (x.rank() != 4 || !isFloat(x.element())) {
      fail("expected floats of [batch, heads, sequence, depth], not {}", x.type().text());
    }
  }
  SpelledAttention steps;
  const Value keys = moveAxis(b, repeatHeads(b, k, q.dim(1)), 3, 2);
  const Value products = matMul(b, inComputeType(b, q), inComputeType(b, keys));
  steps.scaled = multiply(b, products, scaleOf(b, recipe, q.dim(3), products.element()));
  steps.capped = steps.scaled;
  if (recipe.cap > 0) {
    const Value cap = scalarLike(b, recipe.cap, products);
    steps.capped =
        multiply(b, applyFunction(b, Function::Tanh, {divide(b, steps.scaled, cap)}), cap);
  }
  steps.masked = maskScores(b, steps.capped, recipe);
  steps.weights = weigh(b, steps.masked, recipe);
  const Value values = cast(b, repeatHeads(b, v, q.dim(1)), products.element());
  steps.result = cast(b, matMul(b, steps.weights, values), q.element());
  if (!recipe.isBlind) return steps;
  // Their softmax is NaN, but so is that of a row whose NaN must show.
  for (Value* rows : {&steps.weights, &steps.result}) {
    *rows = where(b, recipe.isBlind, scalarLike(b, 0, *rows), *rows);
  }
  return steps;
}

Value rotatePairs(Builder& b, Value x, Value cosines, Value sines, bool pairsNeighbours) {
  const Dim pairs = cosines.dim(-1);
  b.require(isAtMost(2 * pairs, x.dim(-1)), "{} elements can't be rotated in heads of {}",
            {2 * pairs, x.dim(-1)});
  const Dim step = pairsNeighbours ? 2 : 1;
  const Value real = inComputeType(b, sliceAxis(b, x, -1, 0, pairs, step));
  const Value imaginary =
      inComputeType(b, sliceAxis(b, x, -1, pairsNeighbours ? 1 : pairs, pairs, step));
  const auto times = [&](Value part, Value factor) {
    return multiply(b, part, broadcastTo(b, inComputeType(b, factor), part.shape()));
  };
  const Value first = times(real, cosines);
  Values parts = {subtract(b, first, times(imaginary, sines))};
  const Value second = times(real, sines);
  parts.push_back(add(b, second, times(imaginary, cosines)));
  for (Value& part : parts) part = cast(b, part, x.element());
  if (pairsNeighbours) {
    Shape shape = x.shape();
    shape.back() = 2 * pairs;
    for (Value& part : parts) part = unsqueeze(b, part, -1);
    parts = {reshape(b, concat(b, parts, -1), shape)};
  }
  parts.push_back(sliceAxis(b, x, -1, 2 * pairs, x.dim(-1) - 2 * pairs));
  return concat(b, parts, -1);
}

}  // namespace rlx::compiler
