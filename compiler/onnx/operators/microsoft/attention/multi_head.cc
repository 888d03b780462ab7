// Attention, QAttention and MultiHeadAttention, whose masks come with the node.
#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/attention/attention.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"
#include "compiler/onnx/operators/microsoft/quantized_arithmetic.h"

namespace rlx::compiler {
namespace {

/// A mask is each batch's end, those ends and then each batch's start, or a flag for each key.
Value keptByMask(Builder& b, Value mask, Dim batch, Dim keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Value flags =
        reshape(b, mask, {mask.dim(0), 1, mask.rank() == 3 ? mask.dim(1) : 1, mask.dim(-1)});
    return less(b, scalarLike(b, 0, flags), flags);
  }
  if (mask.rank() != 1) fail("a mask of rank {} is not supported", mask.rank());
  const Dim hasStarts = isEqual(mask.dim(0), 2 * batch);
  b.require(either(isEqual(mask.dim(0), batch), hasStarts),
            "a mask of {} indices is not supported for a batch of {}", {mask.dim(0), batch});
  const Value positions = keyPositions(b, keys);
  const Value ends = perBatch(b, sliceAxis(b, mask, 0, 0, batch));
  const Value last = perBatch(b, sliceAxis(b, mask, 0, mask.dim(0) - batch, batch));
  const Value starts = multiply(b, last, dimScalar(b, hasStarts));
  const Value isBeforeEnd = less(b, positions, ends);
  return applyFunction(b, Function::And, {isBeforeEnd, Term(b, starts) <= positions});
}

/// What Attention and MultiHeadAttention do with their heads, of which `past` positions are cached.
SpelledAttention attendWithMask(const OnnxNode& node, Builder& b, const Heads& heads, Dim past,
                                Value mask, Value bias) {
  ScoreRecipe recipe = recipeOf(node, bias);
  const Dim keys = heads.k.dim(2);
  if (mask) {
    const Value kept = keptByMask(b, mask, heads.q.dim(0), keys);
    const Value filter = scalar(b, node.real("mask_filter_value", -10000), ElementType::Float32);
    recipe.biases.push_back(where(b, kept, scalarLike(b, 0, filter), filter));
  }
  if (node.flag("unidirectional")) {
    // A single query sees every key, also those of a cache that was joined outside the node.
    const Dim count = heads.q.dim(2);
    const Dim first = keys == past + count ? past : select(isEqual(count, 1), keys - 1, past);
    const Value queries = queryPositions(b, count, dimScalar(b, first));
    recipe.conditions.push_back(Term(b, keyPositions(b, keys)) <= queries);
  }
  return spellAttention(b, heads.q, heads.k, heads.v, recipe);
}

/// MultiHeadAttention's three inputs, of which one of rank 5 interleaves several.
std::array<Value, 3> separateInputs(const OnnxNode& node, Builder& b) {
  const auto part = [&](Value x, int index, int parts) {
    b.require(isEqual(x.dim(3), parts), "a packed input has {} parts, not {}", {x.dim(3), parts});
    return reshape(b, sliceAxis(b, x, 3, index, 1), {x.dim(0), x.dim(1), x.dim(2) * x.dim(4)});
  };
  const Value q = node.input(0);
  if (q.rank() == 5) return {part(q, 0, 3), part(q, 1, 3), part(q, 2, 3)};
  const Value k = node.input(1);
  if (k.rank() == 5) return {q, part(k, 0, 2), part(k, 1, 2)};
  return {q, k, node.input(2)};
}

/// What Attention and QAttention do after their product. `past` and the masks may be null.
Values attendToPacked(const OnnxNode& node, Builder& b, Value packed, Value past, Value mask,
                      Value bias) {
  refuseOption(node, "past_present_share_buffer");
  refuseOption(node, "do_rotary");
  const Dim third = floorDivide(packed.dim(-1), 3);
  std::array widths = {third, third, third};
  if (const std::vector<int64_t> given = node.integers("qkv_hidden_sizes"); !given.empty()) {
    if (given.size() != widths.size()) fail("qkv_hidden_sizes must have three entries");
    std::ranges::copy(given, widths.begin());
  }
  Heads heads =
      splitPacked(b, packed, widths, node.integer("num_heads"), node.integer("num_heads"));
  if (past) {
    if (past.rank() != 5) fail("the past must have rank 5, not {}", past.type().text());
    b.require(isEqual(past.dim(0), 2), "the past has {} parts, not 2", {past.dim(0)});
    heads.k = appendToPast(b, squeeze(b, sliceAxis(b, past, 0, 0, 1), 0), heads.k);
    heads.v = appendToPast(b, squeeze(b, sliceAxis(b, past, 0, 1, 1), 0), heads.v);
  }
  const Value y =
      mergeHeads(b, attendWithMask(node, b, heads, past ? past.dim(3) : 0, mask, bias).result);
  if (!node.usesOutput(1)) return {y};
  return {y, concat(b, {unsqueeze(b, heads.k, 0), unsqueeze(b, heads.v, 0)}, 0)};
}

Values importAttention(const OnnxNode& node, Builder& b) {
  refuseInputsFrom(node, 6, "past_sequence_length");
  const Value packed =
      plusOptional(b, matMul(b, node.input(0), node.input(1)), node.optionalInput(2));
  return attendToPacked(node, b, packed, node.optionalInput(4), node.optionalInput(3),
                        node.optionalInput(5));
}

Values importQAttention(const OnnxNode& node, Builder& b) {
  const Value packed =
      realProduct(b, {node.input(0), node.input(3), node.optionalInput(6)},
                  {node.input(1), node.input(4), node.optionalInput(7)}, node.input(2));
  return attendToPacked(node, b, cast(b, packed, node.input(2).element()), node.optionalInput(8),
                        node.optionalInput(5), {});
}

Values importMultiHeadAttention(const OnnxNode& node, Builder& b) {
  refuseInputsFrom(node, 8, "past_sequence_length or cache_indirection");
  std::array<Value, 3> inputs = separateInputs(node, b);
  Dim start = 0;
  for (Value& x : inputs) {
    // Keys and values that come as heads have had their bias.
    if (x.rank() == 4) continue;
    if (const Value bias = node.optionalInput(3)) {
      b.require(isAtMost(start + x.dim(-1), bias.dim(0)), "a bias of {} is too short",
                {bias.dim(0)});
      x = add(b, x, sliceAxis(b, bias, 0, start, x.dim(-1)));
    }
    start = start + x.dim(-1);
    x = splitHeads(b, x, node.integer("num_heads"));
  }
  const Value past = node.optionalInput(6);
  const Heads heads{inputs[0], appendToPast(b, past, inputs[1]),
                    appendToPast(b, node.optionalInput(7), inputs[2])};
  const SpelledAttention steps = attendWithMask(node, b, heads, past ? past.dim(2) : 0,
                                                node.optionalInput(4), node.optionalInput(5));
  return {mergeHeads(b, steps.result), heads.k, heads.v, cast(b, steps.masked, heads.q.element())};
}

}  // namespace

ScoreRecipe recipeOf(const OnnxNode& node, Value bias) {
  ScoreRecipe recipe;
  if (const double scale = node.real("scale", 0); scale != 0) recipe.scale = scale;
  if (bias) recipe.biases.push_back(bias);
  return recipe;
}

Heads splitPacked(Builder& b, Value packed, const std::array<Dim, 3>& widths, Dim heads,
                  Dim keyHeads) {
  const Dim total = widths[0] + widths[1] + widths[2];
  b.require(isEqual(packed.dim(-1), total), "queries, keys and values take {} columns, not {}",
            {total, packed.dim(-1)});
  return {splitHeads(b, sliceAxis(b, packed, -1, 0, widths[0]), heads),
          splitHeads(b, sliceAxis(b, packed, -1, widths[0], widths[1]), keyHeads),
          splitHeads(b, sliceAxis(b, packed, -1, widths[0] + widths[1], widths[2]), keyHeads)};
}

OperatorTable multiHeadOperators() {
  return {
      {kMicrosoftDomain, "Attention", importAttention},
      {kMicrosoftDomain, "MultiHeadAttention", importMultiHeadAttention},
      {kMicrosoftDomain, "QAttention", importQAttention},
  };
}

}  // namespace rlx::compiler
