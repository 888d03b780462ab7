// GroupQueryAttention and SparseAttention, which keep a cache with a length for each batch.
#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/operators/microsoft/attention/attention.h"
#include "compiler/onnx/operators/microsoft/microsoft.h"

namespace rlx::compiler {
namespace {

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

/// Null where there is none.
Value windowOf(const OnnxNode& node, Builder& b) {
  const int64_t window = node.integer("local_window_size", -1);
  return window < 0 ? Value() : dimScalar(b, std::min(window, kMaxExtent));
}

ScoreRecipe groupedRecipe(const OnnxNode& node, Builder& b, Value queries, Value isKey, Dim keys) {
  Value bias = node.optionalInput(10);
  // It covers the positions so far, and not the rest of the cache.
  if (bias) bias = withExtent(b, withRank(b, bias, 4), 3, keys);
  ScoreRecipe recipe = recipeOf(node, bias);
  recipe.cap = node.real("softcap", 0);
  const Value positions = keyPositions(b, keys);
  if (node.flag("causal", true)) recipe.conditions.push_back(Term(b, positions) <= queries);
  recipe.conditions.push_back(isKey);
  if (const Value window = windowOf(node, b)) {
    if (!node.flag("causal", true)) fail("local_window_size needs causal = 1");
    recipe.conditions.push_back(less(b, subtract(b, queries, window), positions));
  }
  recipe.sinks = node.optionalInput(11);
  if (!recipe.sinks && node.integer("smooth_softmax", 0) == 1) {
    recipe.sinks = scalar(b, 0, ElementType::Float32);
  }
  return recipe;
}

void normalizeIfAsked(const OnnxNode& node, Builder& b, Heads& heads) {
  if (!node.hasInput(14) && !node.hasInput(15)) return;
  const auto apply = [&](Value& x, size_t scale, std::string_view epsilon) {
    const Norm norm{false, node.real(epsilon, node.real("qk_norm_epsilon", 1e-6F))};
    x = normalize(b, x, norm, -1, node.input(scale));
  };
  apply(heads.q, 14, "q_norm_epsilon");
  apply(heads.k, 15, "k_norm_epsilon");
}

/// How keys or values are held in their cache: as they are, or as 8 bits that count `scale`.
struct CacheFormat {
  ElementType element;
  Value scale;

  Value encode(Builder& b, Value x) const {
    return scale ? quantize(b, widened(b, x), scale, {}, element) : x;
  }
  Value decode(Builder& b, Value cache, Value like) const {
    return scale ? cast(b, dequantizeByArithmetic(b, cache, scale, {}), like.element()) : cache;
  }
};

/// `which` is 0 for the keys, and 1 for the values.
CacheFormat cacheFormatOf(const OnnxNode& node, Builder& b, size_t which, Value x) {
  if (node.choiceIndex(which == 0 ? "k_quant_type" : "v_quant_type",
                       {"NONE", "PER_TENSOR", "PER_CHANNEL"}) == 0) {
    return {x.element(), {}};
  }
  refuseOption(node, "kv_cache_bit_width", 8);
  const ElementType element = node.input(3 + which).element();
  if (element != ElementType::Int8)
    fail("a quantized cache of {} is not supported", nameOf(element));
  const Value scale = node.input(12 + which);
  return {element, reshape(b, scale, scale.count() == 1 ? Shape() : Shape{x.dim(1), 1, x.dim(3)})};
}

/// How many of `total` positions a sliding cache has dropped. It drops as many at once as leaves a
/// window, so that the number depends on nothing else.
Term evictedAt(Term total, Dim capacity, Value window) {
  const Term stride = total.likeDim(capacity + 1) - window;
  return (atLeast(total - total.likeDim(capacity), 0) + stride - 1) / stride * stride;
}

/// The rows of each batch from its own `first` on, and the last row for those that x lacks.
Value rowsFrom(Builder& b, Value x, Term first, Dim count) {
  const Term rows =
      clamped(first + reshape(b, iota(b, count), {count, 1}), 0, first.likeDim(x.dim(2) - 1));
  return gatherTuples(b, x, broadcastTo(b, rows, {x.dim(0), x.dim(1), count, 1}), 2);
}

/// `positions` broadcasts to [batch, queries]. The tables are inputs `cosines` and the next.
void rotateIfAsked(const OnnxNode& node, Builder& b, Heads& heads, Value positions,
                   size_t cosines) {
  if (!node.flag("do_rotary")) return;
  for (Value* x : {&heads.q, &heads.k}) {
    if (x->dim(2) == 0) continue;
    const Value own = x->dim(2) == heads.q.dim(2)
                          ? positions
                          : sliceAxis(b, positions, 1, 0, minOf(x->dim(2), positions.dim(1)));
    *x = rotateAt(b, *x, own, node.input(cosines), node.input(cosines + 1),
                  node.input(cosines).dim(-1), node.flag("rotary_interleaved"));
  }
}

/// Norms and rotation. `positions` is [batch, queries], and serves where the node is given none.
void prepareGroupedHeads(const OnnxNode& node, Builder& b, Heads& heads, Value positions) {
  normalizeIfAsked(node, b, heads);
  if (node.hasInput(9)) positions = givenPositions(b, node.input(9), heads.q.dim(2));
  rotateIfAsked(node, b, heads, positions, 7);
}

/// The node's lengths can describe only padding on the right, so the step's mask stands in for
/// them. Every row then appends at the same place, and no cache slides.
Values attendWhileGenerating(const OnnxNode& node, Builder& b, Heads heads,
                             const GenerationStep& step) {
  prepareGroupedHeads(node, b, heads, step.positions);
  const std::array formats = {cacheFormatOf(node, b, 0, heads.k),
                              cacheFormatOf(node, b, 1, heads.v)};
  const Value k = appendToPast(b, node.optionalInput(3), formats[0].encode(b, heads.k));
  const Value v = appendToPast(b, node.optionalInput(4), formats[1].encode(b, heads.v));
  const Dim count = heads.q.dim(2);
  const Dim keys = k.dim(2);
  const Term queries(b, queryPositions(b, count, dimScalar(b, keys - count)));
  const Term isToken =
      Term(b, step.mask).as(ElementType::Bool).reshaped({step.mask.dim(0), 1, 1, keys});
  // Padding sees itself, since a query that saw nothing would give NaN.
  const ScoreRecipe recipe =
      groupedRecipe(node, b, queries, isToken | equals(queries, keyPositions(b, keys)), keys);
  const Value y = spellAttention(b, heads.q, formats[0].decode(b, k, heads.q),
                                 formats[1].decode(b, v, heads.q), recipe)
                      .result;
  return {mergeHeads(b, y), k, v};
}

/// Where each batch's new tokens start, given the lengths with them. A first prompt may be padded
/// on the right, and starts at 0 whatever its length.
Term firstPositions(Term lengths, Dim count, Dim total) {
  return (lengths - lengths.likeDim(count)) * lengths.likeDim(negation(isEqual(total, count)));
}

Values importGroupQueryAttention(const OnnxNode& node, Builder& b) {
  if (node.usesOutput(3)) fail("the output output_qk is not supported");
  Heads heads = groupedHeads(node, b);
  if (const auto& step = node.call().importer.generation) {
    return attendWhileGenerating(node, b, heads, *step);
  }
  const Dim count = heads.q.dim(2);
  const Dim total = asExtent(b, inputDim(node, b, 6));
  Term lengths = Term(b, perBatch(b, node.input(5))) + 1;
  Term first = node.hasInput(16) ? lengths - perBatch(b, node.input(16))
                                 : firstPositions(lengths, count, total);
  prepareGroupedHeads(node, b, heads,
                      reshape(b, queryPositions(b, count, first), {first.value().dim(0), count}));

  Dim keys = node.hasInput(3) ? maxOf(total, node.input(3).dim(2)) : total;
  const Value window = windowOf(node, b);
  // Where the cache slides, the rows that are dropped from it after this step.
  std::optional<Term> dropped;
  if (node.flag("sliding_window_cache")) {
    if (node.hasInput(10)) fail("attention_bias is not supported with sliding_window_cache");
    const Dim capacity = node.input(3).dim(2);
    const int64_t size = node.integer("local_window_size", -1);
    b.require(both(isLess(0, size), isAtMost(size, capacity)),
              "a sliding cache of {} rows can't hold a window of {}", {capacity, size});
    // From here on, positions count from the first that the past still holds.
    const Term origin = evictedAt(first, capacity, window);
    dropped = evictedAt(lengths, capacity, window) - origin;
    first = first - origin;
    lengths = lengths - origin;
    keys = capacity + count;
  }
  const Term queries(b, queryPositions(b, count, first));
  const Dim own = heads.k.dim(2);
  const Value borrows = dimScalar(b, own == count ? 0 : isEqual(own, 0), ElementType::Bool);
  const Value kept = where(b, borrows, lengths, first);
  const Value places = sliceAxis(b, queries, 2, 0, own);
  Values outputs = {Value(), heads.k, heads.v};
  Values seen;
  for (const size_t which : {0, 1}) {
    Value& cache = outputs[1 + which];
    const CacheFormat format = cacheFormatOf(node, b, which, cache);
    cache =
        updatedCache(b, node.optionalInput(3 + which), format.encode(b, cache), kept, places, keys);
    seen.push_back(format.decode(b, cache, heads.q));
    if (dropped) cache = rowsFrom(b, cache, *dropped, node.input(3).dim(2));
  }
  ScoreRecipe recipe = groupedRecipe(node, b, queries, lengths > keyPositions(b, keys), keys);
  // The window of a prompt's padding may lie past all of its tokens.
  if (window) recipe.isBlind = atMost(queries, lengths - 1) <= atLeast(queries - window, -1);
  outputs[0] = mergeHeads(b, spellAttention(b, heads.q, seen[0], seen[1], recipe).result);
  return outputs;
}

/// bool[layouts, blocks, blocks], from the rows' starts and the columns of a compressed matrix.
Value denseBlockMask(Builder& b, Value starts, Value columns) {
  if (starts.rank() != 2 || columns.rank() != 2) fail("the indices of its blocks must be matrices");
  const Dim layouts = starts.dim(0);
  const Dim blocks = asExtent(b, starts.dim(1) - 1);
  const Term entry = positions(b, columns.dim(1), starts.element());
  const Term isPast = entry >= unsqueeze(b, sliceAxis(b, starts, 1, 1, blocks), 2);
  const Term row(b, squeeze(b, reduce(b, isPast.as(ElementType::Int64), Reduction::Sum, {1}), 1));
  // Padding follows the last row, and goes to a place of its own.
  const Term side = row.likeDim(blocks);
  const Term place =
      choose(row < side, row * side + cast(b, columns, ElementType::Int64), side * side);
  const auto filled = [&](double flag, const Shape& shape) {
    return broadcastTo(b, scalar(b, flag, ElementType::Bool), shape);
  };
  const Value flat = scatterElements(b, filled(0, {layouts, blocks * blocks + 1}), place,
                                     filled(1, columns.shape()), 1, ScatterMode::Replace);
  return reshape(b, sliceAxis(b, flat, 1, 0, blocks * blocks), {layouts, blocks, blocks});
}

Values importSparseAttention(const OnnxNode& node, Builder& b) {
  if (node.call().importer.generation) fail("--generate doesn't support it");
  Heads heads = groupedHeads(node, b);
  const Dim count = heads.q.dim(2);
  const Dim total = asExtent(b, inputDim(node, b, 7));
  const Term lengths(b, perBatch(b, node.input(8)));
  const Term first = firstPositions(lengths, count, total);
  const Term queries(b, queryPositions(b, count, first));
  const Term byBatch = queries.reshaped({queries.value().dim(0), count});
  rotateIfAsked(node, b, heads, byBatch, 9);
  const Dim capacity = maxOf(total, node.input(3).dim(2));
  const Value k = updatedCache(b, node.input(3), heads.k, first, queries, capacity);
  const Value v = updatedCache(b, node.input(4), heads.v, first, queries, capacity);

  const int64_t size = node.integer("sparse_block_size");
  if (size < 1) fail("sparse_block_size must be positive");
  const Value blocks = denseBlockMask(b, node.input(5), node.input(6));
  const Term head = positions(b, heads.q.dim(1), ElementType::Int64);
  const Term key = positions(b, total, ElementType::Int64);
  const Value rows = gather(b, gather(b, blocks, byBatch / byBatch.likeDim(size), 1),
                            head % head.likeDim(blocks.dim(0)), 0);
  ScoreRecipe recipe = recipeOf(node, {});
  recipe.conditions = {key <= queries, key < lengths,
                       gather(b, moveAxis(b, rows, 0, 1), key / key.likeDim(size), 3)};
  const Value y =
      spellAttention(b, heads.q, sliceAxis(b, k, 2, 0, total), sliceAxis(b, v, 2, 0, total), recipe)
          .result;
  return {mergeHeads(b, y), k, v};
}

}  // namespace

OperatorTable groupedAttentionOperators() {
  return {
      {kMicrosoftDomain, "GroupQueryAttention", importGroupQueryAttention},
      {kMicrosoftDomain, "SparseAttention", importSparseAttention},
  };
}

}  // namespace rlx::compiler
