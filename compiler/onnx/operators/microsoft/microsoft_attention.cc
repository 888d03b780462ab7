// The attention operators of com.microsoft, as ONNX Runtime's CPU provider computes them.
#include <array>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"
#include "compiler/onnx/operators/standard/heads.h"

namespace rlx::compiler {
namespace {

/// Queries, keys and values, as heads.
struct Heads {
  Value q;
  Value k;
  Value v;
};

Value atMost(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::LessOrEqual, {x, y});
}

ScoreRecipe recipeOf(const OnnxNode& node, Value bias) {
  ScoreRecipe recipe;
  if (const double scale = node.real("scale", 0); scale != 0) recipe.scale = scale;
  if (bias) recipe.biases.push_back(bias);
  return recipe;
}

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
  return applyFunction(b, Function::And, {isBeforeEnd, atMost(b, starts, positions)});
}

/// What Attention and MultiHeadAttention do with their heads, of which `past` positions are cached.
Value attendWithMask(const OnnxNode& node, Builder& b, const Heads& heads, Dim past, Value mask,
                     Value bias) {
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
    recipe.conditions.push_back(atMost(b, keyPositions(b, keys), queries));
  }
  return mergeHeads(b, spellAttention(b, heads.q, heads.k, heads.v, recipe).result);
}

/// Cuts the last axis into queries, keys and values of these widths, and those into heads.
Heads splitPacked(Builder& b, Value packed, const std::array<Dim, 3>& widths, Dim heads,
                  Dim keyHeads) {
  const Dim total = widths[0] + widths[1] + widths[2];
  b.require(isEqual(packed.dim(-1), total), "queries, keys and values take {} columns, not {}",
            {total, packed.dim(-1)});
  return {splitHeads(b, sliceAxis(b, packed, -1, 0, widths[0]), heads),
          splitHeads(b, sliceAxis(b, packed, -1, widths[0], widths[1]), keyHeads),
          splitHeads(b, sliceAxis(b, packed, -1, widths[0] + widths[1], widths[2]), keyHeads)};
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

/// `positions` broadcasts to [batch, sequence].
Value rotateAt(Builder& b, Value x, Value positions, Value cosines, Value sines, Dim pairs,
               bool pairsNeighbours) {
  const auto rowsOf = [&](Value table) {
    if (table.rank() != 2) fail("a table of angles must have rank 2, not {}", table.rank());
    b.require(isAtMost(pairs, table.dim(1)), "{} angles are given for {} pairs",
              {table.dim(1), pairs});
    return unsqueeze(b, sliceAxis(b, gather(b, table, positions, 0), -1, 0, pairs), 1);
  };
  const Value cosineRows = rowsOf(cosines);
  return rotatePairs(b, x, cosineRows, rowsOf(sines), pairsNeighbours);
}

/// Positions are [batch, sequence], or only the first of them all.
Value givenPositions(Builder& b, Value ids, Dim length) {
  if (ids.rank() == 2) return ids;
  return add(b, withRank(b, iota(b, length), 2),
             reshape(b, cast(b, ids, ElementType::Int64), {1, 1}));
}

/// A cache of `length` rows: the first `kept` of each batch of `past`, then the rows of x, then
/// zeros. `positions` is [batch, 1, rows of x, 1].
Value updatedCache(Builder& b, Value past, Value x, Value kept, Value positions, Dim length) {
  const Value zero = scalarLike(b, 0, x);
  Value cache = broadcastTo(b, zero, {x.dim(0), x.dim(1), length, x.dim(3)});
  if (past) {
    const Value isKept = less(b, reshape(b, iota(b, length), {length, 1}), kept);
    const Value padded = pad(b, past, zero, Shape(4, 0), {0, 0, length - past.dim(2), 0});
    cache = where(b, isKept, reshape(b, padded, cache.shape()), zero);
  }
  if (x.dim(2) == 0) return cache;
  const Value indices = broadcastTo(b, positions, {x.dim(0), x.dim(1), x.dim(2), 1});
  return scatterTuples(b, cache, indices, x, ScatterMode::Replace, 2);
}

Heads groupedHeads(const OnnxNode& node, Builder& b) {
  const int64_t heads = node.integer("num_heads");
  const int64_t keyHeads = node.integer("kv_num_heads");
  if (heads < 1 || keyHeads < 1) fail("num_heads and kv_num_heads must be positive");
  const Value q = node.input(0);
  if (node.hasInput(1)) {
    Heads split{splitHeads(b, q, heads), splitHeads(b, node.input(1), keyHeads),
                splitHeads(b, node.input(2), keyHeads)};
    // A layer that borrows another's cache brings no rows, and its past holds every position.
    const Dim own = split.k.dim(2);
    const Dim borrows = node.hasInput(3) ? isEqual(own, 0) : 0;
    b.require(either(isEqual(own, q.dim(1)), borrows), "it has {} new keys for {} queries",
              {own, q.dim(1)});
    b.require(isEqual(split.v.dim(2), own), "it has {} new values for {} new keys",
              {split.v.dim(2), own});
    if (own != 0) return split;
    for (Value* x : {&split.k, &split.v}) *x = reshape(b, *x, {q.dim(0), keyHeads, 0, x->dim(3)});
    return split;
  }
  const Dim depth = floorDivide(q.dim(-1), Dim(heads) + Dim(keyHeads) * 2);
  return splitPacked(b, q, {depth * heads, depth * keyHeads, depth * keyHeads}, heads, keyHeads);
}

ScoreRecipe groupedRecipe(const OnnxNode& node, Builder& b, Value queries, Value isKey, Dim keys) {
  Value bias = node.optionalInput(10);
  if (bias) {
    // It covers the positions so far, and not the rest of the cache.
    bias = withRank(b, bias, 4);
    bias = sliceAxis(b, bias, 3, 0, minOf(bias.dim(3), keys));
    bias = pad(b, bias, scalarLike(b, 0, bias), Shape(4, 0), {0, 0, 0, keys - bias.dim(3)});
  }
  ScoreRecipe recipe = recipeOf(node, bias);
  recipe.cap = node.real("softcap", 0);
  const Value positions = keyPositions(b, keys);
  recipe.conditions = {atMost(b, positions, queries), isKey};
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0) {
    recipe.conditions.push_back(less(b, subtract(b, queries, dimScalar(b, window)), positions));
    recipe.zeroesEmptyRows = true;
  }
  recipe.sinks = node.optionalInput(11);
  if (!recipe.sinks && node.integer("smooth_softmax", 0) == 1) {
    recipe.sinks = scalar(b, 0, ElementType::Float32);
  }
  return recipe;
}

/// `positions` is [batch, queries], and serves where the node is given none.
void rotateIfAsked(const OnnxNode& node, Builder& b, Heads& heads, Value positions) {
  if (!node.flag("do_rotary")) return;
  if (node.hasInput(9)) positions = givenPositions(b, node.input(9), heads.q.dim(2));
  for (Value* x : {&heads.q, &heads.k}) {
    if (x->dim(2) == 0) continue;
    const Value own = x->dim(2) == heads.q.dim(2)
                          ? positions
                          : sliceAxis(b, positions, 1, 0, minOf(x->dim(2), positions.dim(1)));
    *x = rotateAt(b, *x, own, node.input(7), node.input(8), node.input(7).dim(-1),
                  node.flag("rotary_interleaved"));
  }
}

/// The node's lengths can describe only padding on the right, so the step's mask stands in for
/// them. Every row then appends at the same place.
Values attendWhileGenerating(const OnnxNode& node, Builder& b, Heads heads,
                             const GenerationStep& step) {
  rotateIfAsked(node, b, heads, step.positions);
  const Value k = appendToPast(b, node.optionalInput(3), heads.k);
  const Value v = appendToPast(b, node.optionalInput(4), heads.v);
  const Dim count = heads.q.dim(2);
  const Dim keys = k.dim(2);
  const Value queries = queryPositions(b, count, dimScalar(b, keys - count));
  const Value isKey =
      reshape(b, cast(b, step.mask, ElementType::Bool), {step.mask.dim(0), 1, 1, keys});
  ScoreRecipe recipe = groupedRecipe(node, b, queries, isKey, keys);
  recipe.zeroesEmptyRows = true;
  return {mergeHeads(b, spellAttention(b, heads.q, k, v, recipe).result), k, v};
}

}  // namespace

Values importMicrosoftAttention(const OnnxNode& node, Builder& b) {
  refuseInputsFrom(node, 6, "past_sequence_length");
  refuseOption(node, "past_present_share_buffer");
  refuseOption(node, "do_rotary");
  Value packed = matMul(b, node.input(0), node.input(1));
  if (node.hasInput(2)) packed = add(b, packed, node.input(2));
  const Dim third = floorDivide(packed.dim(-1), 3);
  std::array widths = {third, third, third};
  if (const std::vector<int64_t> given = node.integers("qkv_hidden_sizes"); !given.empty()) {
    if (given.size() != widths.size()) fail("qkv_hidden_sizes must have three entries");
    std::ranges::copy(given, widths.begin());
  }
  Heads heads =
      splitPacked(b, packed, widths, node.integer("num_heads"), node.integer("num_heads"));
  const Value past = node.optionalInput(4);
  if (past) {
    if (past.rank() != 5) fail("the past must have rank 5, not {}", past.type().text());
    b.require(isEqual(past.dim(0), 2), "the past has {} parts, not 2", {past.dim(0)});
    heads.k = appendToPast(b, squeeze(b, sliceAxis(b, past, 0, 0, 1), 0), heads.k);
    heads.v = appendToPast(b, squeeze(b, sliceAxis(b, past, 0, 1, 1), 0), heads.v);
  }
  const Value y = attendWithMask(node, b, heads, past ? past.dim(3) : 0, node.optionalInput(3),
                                 node.optionalInput(5));
  if (!node.usesOutput(1)) return {y};
  return {y, concat(b, {unsqueeze(b, heads.k, 0), unsqueeze(b, heads.v, 0)}, 0)};
}

Values importMultiHeadAttention(const OnnxNode& node, Builder& b) {
  refuseInputsFrom(node, 8, "past_sequence_length or cache_indirection");
  if (node.usesOutput(3)) fail("the output qk is not supported");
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
  return {attendWithMask(node, b, heads, past ? past.dim(2) : 0, node.optionalInput(4),
                         node.optionalInput(5)),
          heads.k, heads.v};
}

Values importGroupQueryAttention(const OnnxNode& node, Builder& b) {
  refuseInputsFrom(node, 12, "a scale of the cache, a norm's weight or query_seqlens");
  refuseOption(node, "kv_cache_bit_width");
  refuseOption(node, "sliding_window_cache");
  refuseOption(node, "causal", 1);
  for (const std::string_view name : {"k_quant_type", "v_quant_type"})
    node.choiceIndex(name, {"NONE"});
  if (node.usesOutput(3)) fail("the output output_qk is not supported");
  Heads heads = groupedHeads(node, b);
  if (const auto& step = node.call().importer.generation) {
    return attendWhileGenerating(node, b, heads, *step);
  }
  const Dim count = heads.q.dim(2);
  const Dim total = asExtent(b, inputDim(node, b, 6));
  const Value lengths = add(b, perBatch(b, node.input(5)), dimScalar(b, 1));
  // A first prompt may be padded on the right, and starts at 0 whatever its length.
  const Value first = multiply(b, subtract(b, lengths, dimScalar(b, count)),
                               dimScalar(b, negation(isEqual(total, count))));
  const Value queries = queryPositions(b, count, first);
  rotateIfAsked(node, b, heads, reshape(b, queries, {queries.dim(0), count}));
  const Dim keys = node.hasInput(3) ? maxOf(total, node.input(3).dim(2)) : total;
  const Dim own = heads.k.dim(2);
  const Value borrows = dimScalar(b, own == count ? 0 : isEqual(own, 0), ElementType::Bool);
  const Value kept = where(b, borrows, lengths, first);
  const Value places = sliceAxis(b, queries, 2, 0, own);
  const Value k = updatedCache(b, node.optionalInput(3), heads.k, kept, places, keys);
  const Value v = updatedCache(b, node.optionalInput(4), heads.v, kept, places, keys);
  const ScoreRecipe recipe =
      groupedRecipe(node, b, queries, less(b, keyPositions(b, keys), lengths), keys);
  return {mergeHeads(b, spellAttention(b, heads.q, k, v, recipe).result), k, v};
}

Value importMicrosoftRotaryEmbedding(const OnnxNode& node, Builder& b) {
  if (node.real("scale", 1) != 1) fail("a scale other than 1 is not supported");
  const Value given = node.input(0);
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = declared != 0 ? declared / 2 : node.input(2).dim(-1);
  Value x = given;
  if (given.rank() != 4) {
    x = splitHeads(b, x,
                   declared != 0 ? node.integer("num_heads") : floorDivide(x.dim(-1), 2 * pairs));
  }
  const Value y = rotateAt(b, x, givenPositions(b, node.input(1), x.dim(2)), node.input(2),
                           node.input(3), pairs, node.flag("interleaved"));
  return given.rank() == 4 ? y : mergeHeads(b, y);
}

}  // namespace rlx::compiler
