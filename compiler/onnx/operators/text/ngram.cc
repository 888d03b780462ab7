// TfIdfVectorizer. The n-grams form a tree of prefixes, each level of which is one look-up.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/tabular/lookup.h"
#include "compiler/ir/ops/tabular/sparse.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/ml/ml.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// A bound on the nodes that one vectorizer may become.
constexpr int64_t kMaxGramsAndSkips = 64;

/// The prefixes of one length. The key of a single token is that token. The key of a longer prefix
/// is made of the positions of the prefix before it, and of its last token.
struct Level {
  Extents keys;
  Extents columns;  ///< Where each is counted, or -1.
  std::unordered_map<int64_t, int64_t> positions;

  int64_t add(int64_t key) {
    const auto [entry, isNew] = positions.try_emplace(key, std::ssize(keys));
    if (isNew) {
      keys.push_back(key);
      columns.push_back(-1);
    }
    return entry->second;
  }
  Tensor keysAs(ElementType type) const {
    return Tensor::copyOf(type, {std::ssize(keys)}, keys.data());
  }
};

std::vector<Level> prefixesOf(const OnnxNode& node, const Tensor& pool, const Extents& columns) {
  Extents bounds = node.integers("ngram_counts");
  bounds.push_back(pool.count());
  if (bounds.front() != 0 || !std::ranges::is_sorted(bounds))
    fail("its ngram_counts are not valid");
  if (std::ssize(bounds) > kMaxGramsAndSkips) {
    fail("grams and skips are limited to {} tokens", kMaxGramsAndSkips);
  }
  // Equal strings have equal bits.
  const std::span tokens(pool.data<int64_t>(), pool.count());
  std::vector<Level> levels(1);
  for (const int64_t token : tokens) levels[0].add(token);
  const int64_t distinct = std::ssize(levels[0].keys);
  const int64_t least = node.integer("min_gram_length");
  const int64_t most = node.integer("max_gram_length");
  auto column = columns.begin();
  for (int64_t size = 1; size < std::ssize(bounds); ++size) {
    for (int64_t start = bounds[size - 1]; start + size <= bounds[size]; start += size, ++column) {
      if (column == columns.end()) fail("it has more grams than ngram_indexes");
      if (size < least || size > most) continue;
      levels.resize(size);
      int64_t prefix = levels[0].add(tokens[start]);
      for (int64_t place = 1; place < size; ++place) {
        prefix = levels[place].add(prefix * distinct + levels[0].add(tokens[start + place]));
      }
      levels.back().columns[prefix] = *column;
    }
  }
  return levels;
}

/// [rows, entries]: for each place where a gram could stand, its column or -1.
Value findGrams(Builder& b, Value x, const std::vector<Level>& levels, ElementType keyType,
                int64_t skips) {
  Values found;
  const auto addColumns = [&](const Level& level, Value prefixes) {
    if (std::ranges::all_of(level.columns, [](int64_t column) { return column < 0; })) return;
    Extents columns = level.columns;
    columns.push_back(-1);  // A gather counts -1 from the end.
    found.push_back(gather(b, integerVector(b, columns), prefixes, 0));
  };
  const Value tokens = lookUp(b, x, levels[0].keysAs(keyType));
  const Value distinct = dimScalar(b, std::ssize(levels[0].keys));
  addColumns(levels[0], tokens);
  const Dim length = x.dim(1);
  for (int64_t stride = 1; stride <= skips + 1; ++stride) {
    Value prefixes = tokens;
    for (int64_t place = 1; place < std::ssize(levels); ++place) {
      const Dim starts = maxOf(0, length - place * stride);
      const Term before(b, sliceAxis(b, prefixes, 1, 0, starts));
      const Term last(b, sliceAxis(b, tokens, 1, minOf(place * stride, length), starts));
      const Term keys = choose(last >= 0, before * distinct + last, -1);
      prefixes = lookUp(b, keys, levels[place].keysAs(ElementType::Int64));
      addColumns(levels[place], prefixes);
    }
  }
  return found.empty() ? sliceAxis(b, tokens, 1, 0, 0) : concat(b, found, 1);
}

/// The weights are in the order of the pool.
Tensor weightsOfColumns(const std::vector<double>& weights, const Extents& indexes, int64_t width) {
  if (weights.size() != indexes.size()) {
    fail("it has {} weights for {} grams", weights.size(), indexes.size());
  }
  Tensor columns = Tensor::allocate(ElementType::Float32, {width});
  auto* stored = columns.mutableData<float>();
  for (size_t gram = 0; gram < weights.size(); ++gram) {
    stored[indexes[gram]] = static_cast<float>(weights[gram]);
  }
  for (size_t gram = 0; gram < weights.size(); ++gram) {
    if (stored[indexes[gram]] == static_cast<float>(weights[gram]) || std::isnan(weights[gram]))
      continue;
    fail("grams of different weights share column {}, which is not supported", indexes[gram]);
  }
  return columns;
}

Value importTfIdfVectorizer(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() != 1 && x.rank() != 2) {
    fail("the input is {}, but must have rank 1 or 2", x.type().text());
  }
  const Tensor pool = keysOf(node, "pool_int64s", "pool_strings");
  const Extents indexes = node.integers("ngram_indexes");
  if (indexes.empty() || std::ranges::min(indexes) < 0 || std::ranges::max(indexes) >= kMaxExtent) {
    fail("its ngram_indexes are not valid");
  }
  const int64_t skips = node.integer("max_skip_count");
  if (skips < 0 || skips > kMaxGramsAndSkips) {
    fail("its max_skip_count is {}; skips are limited to {} tokens", skips, kMaxGramsAndSkips);
  }
  const Value tokens = withRank(b, isString(x) ? x : cast(b, x, ElementType::Int64), 2);
  const Term columns(b, findGrams(b, tokens, prefixesOf(node, pool, indexes), pool.type(), skips));
  const int64_t width = std::ranges::max(indexes) + 1;
  const Value zeros = broadcastTo(b, scalar(b, 0, ElementType::Float32), {tokens.dim(0), width});
  Term counts(b, scatterElements(b, zeros, atLeast(columns, 0),
                                 b.add(CountRepeats{width}, {columns}), 1, ScatterMode::Add));
  const size_t mode = node.choiceIndex("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) counts = atMost(counts, 1);
  if (const std::vector<double> weights = node.reals("weights"); mode != 0 && !weights.empty()) {
    counts = counts * constant(b, weightsOfColumns(weights, indexes, width));
  }
  return x.rank() == 1 ? counts.reshaped({width}) : counts;
}

}  // namespace

OperatorTable ngramOperators() {
  return {{kOnnxDomain, "TfIdfVectorizer", importTfIdfVectorizer}};
}

}  // namespace rlx::compiler
