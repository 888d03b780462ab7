// Attention and RotaryEmbedding of the default domain.
#include <array>
#include <limits>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/standard/heads.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Value headsOf(const OnnxNode& node, Builder& b, size_t index, std::string_view countName) {
  const Value x = node.input(index);
  if (x.rank() != 3 && x.rank() != 4) {
    fail("input {} must have rank 3 or 4, not {}", index, x.type().text());
  }
  return x.rank() == 3 ? splitHeads(b, x, node.integer(countName)) : x;
}

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// Of rank 4: bools, or floats to add to the scores.
Value givenMask(const OnnxNode& node, Builder& b, Dim keys) {
  Value mask = withRank(b, node.input(3), 4);
  const bool isBool = mask.element() == ElementType::Bool;
  if (!isBool) mask = cast(b, mask, computeTypeOf(node.input(0).element()));
  // From opset 24 a mask may stop short of the keys, and hides the rest.
  if (node.opset() < 24 || mask.dim(3) == keys) return mask;
  const Value fill = scalarLike(b, isBool ? 0 : kHidden, mask);
  return pad(b, mask, fill, Shape(4, 0), {0, 0, 0, keys - mask.dim(3)});
}

/// Each query sees at most the keys from `first` up to but not including `end`. Either may be null.
struct KeyRange {
  Value first;
  Value end;
};

/// Null where that side is open.
Value windowOf(const OnnxNode& node, Builder& b, std::string_view name) {
  const int64_t size = node.opset() >= 25 ? node.integer(name, -1) : -1;
  if (size < -1) fail("{} is {}, but must be -1 or more", name, size);
  return size < 0 ? Value() : dimScalar(b, std::min(size, kMaxExtent));
}

/// Adds the conditions that depend only on positions, and gives the range that they leave.
KeyRange limitKeys(const OnnxNode& node, Builder& b, Dim queries, Dim keys, ScoreRecipe& recipe) {
  const Value lengths = node.opset() >= 24 ? node.optionalInput(6) : Value();
  const Term key(b, keyPositions(b, keys));
  Value offset = dimScalar(b, node.hasInput(4) ? node.input(4).dim(2) : 0);
  if (lengths && !node.hasInput(4)) offset = subtract(b, lengths, dimScalar(b, queries));
  const Term query(b, queryPositions(b, queries, offset));

  KeyRange range;
  if (lengths) {
    range.end = perBatch(b, lengths);
    recipe.conditions.push_back(key < range.end);
  }
  const Value right = windowOf(node, b, "right_window_size");
  if (const bool isCausal = node.flag("is_causal"); isCausal || right) {
    const Term last = isCausal ? query : query + right;
    recipe.conditions.push_back(key <= last);
    range.end = range.end ? atMost(last + 1, range.end) : last + 1;
  }
  if (const Value left = windowOf(node, b, "left_window_size")) {
    range.first = query - left;
    recipe.conditions.push_back(key >= range.first);
  }
  return range;
}

/// Which queries see no key. It reads the mask once, however many heads and layers share that.
Value findBlindQueries(Builder& b, Value mask, const KeyRange& range, Dim keys) {
  const Term count(b, dimScalar(b, keys));
  const Term first = range.first ? clamped({b, range.first}, 0, count) : count.like(0);
  const Term end = range.end ? clamped({b, range.end}, 0, count) : count;
  if (!mask) return end <= first;
  const bool isBool = mask.element() == ElementType::Bool;
  const Term given(b, broadcastTo(b, mask, {mask.dim(0), mask.dim(1), mask.dim(2), keys}));
  const double hidden = isBool ? 0 : kHidden;
  if (!range.first && !range.end) return equals({b, reduce(b, given, Reduction::Max, {3})}, hidden);

  const Term isSeen = equals(given, hidden).apply(Function::Not).as(ElementType::Int32);
  const Value seenBefore =
      pad(b, cumulativeSum(b, isSeen, 3), isSeen.like(0), {0, 0, 0, 1}, Shape(4, 0));
  const Shape rows = {mask.dim(0), mask.dim(1), mask.dim(2), 1};
  const Term starts = positions(b, product(rows), ElementType::Int64).reshaped(rows) * (count + 1);
  const Value table = reshape(b, seenBefore, {seenBefore.count()});
  return Term(b, gather(b, table, starts + end, 0)) <= gather(b, table, starts + first, 0);
}

Values importAttention(const OnnxNode& node, Builder& b) {
  if (node.hasInput(4) != node.hasInput(5)) fail("past_key and past_value must be given together");
  const Value q = headsOf(node, b, 0, "q_num_heads");
  const Value own = headsOf(node, b, 1, "kv_num_heads");
  const Value k = appendToPast(b, node.optionalInput(4), own);
  const Value v = appendToPast(b, node.optionalInput(5), headsOf(node, b, 2, "kv_num_heads"));

  ScoreRecipe recipe{.cap = node.real("softcap", 0)};
  if (node.has("scale")) recipe.scale = node.real("scale");
  const Value mask = node.hasInput(3) ? givenMask(node, b, k.dim(2)) : Value();
  if (mask)
    (mask.element() == ElementType::Bool ? recipe.conditions : recipe.biases).push_back(mask);
  const KeyRange range = limitKeys(node, b, q.dim(2), k.dim(2), recipe);
  // Otherwise each query sees the first key, or its own.
  if (mask || (node.opset() >= 24 && node.hasInput(6)) || (range.first && own.dim(2) != q.dim(2))) {
    recipe.isBlind = findBlindQueries(b, mask, range, k.dim(2));
  }
  const bool wantsDouble =
      node.elementType("softmax_precision", q.element()) == ElementType::Float64;
  const auto precise = [&](Value x) { return wantsDouble ? cast(b, x, ElementType::Float64) : x; };
  const SpelledAttention steps = spellAttention(b, precise(q), precise(k), precise(v), recipe);

  const Value y = cast(b, steps.result, q.element());
  const std::array stages = {steps.scaled, steps.capped, steps.masked, steps.weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("qk_matmul_output_mode {} is unknown", stage);
  return {node.input(0).rank() == 3 ? mergeHeads(b, y) : y, k, v,
          cast(b, stages[stage], q.element())};
}

Value importRotaryEmbedding(const OnnxNode& node, Builder& b) {
  const Value x = headsOf(node, b, 0, "num_heads");
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = floorDivide(declared != 0 ? declared : x.dim(3), 2);
  const auto table = [&](size_t index) {
    Value rows = node.input(index);
    if (node.hasInput(3)) rows = gather(b, rows, node.input(3), 0);
    if (rows.rank() != 3) fail("expected [batch, sequence, angles], not {}", rows.type().text());
    b.require(isEqual(rows.dim(2), pairs), "{} angles are given for {} pairs",
              {rows.dim(2), pairs});
    return reshape(b, rows, {rows.dim(0), 1, rows.dim(1), pairs});
  };
  const Value cosines = table(1);
  const Value y = rotatePairs(b, x, cosines, table(2), node.flag("interleaved"));
  return node.input(0).rank() == 3 ? mergeHeads(b, y) : y;
}

}  // namespace

OperatorTable attentionOperators() {
  return {{kOnnxDomain, "Attention", importAttention},
          {kOnnxDomain, "RotaryEmbedding", importRotaryEmbedding}};
}

}  // namespace rlx::compiler
