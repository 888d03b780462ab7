// TfIdfVectorizer, on integer tokens.
#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// A bound on the nodes that one vectorizer may become.
constexpr int64_t kMaxGramsAndSkips = 64;

/// (tokens [rows, length], grams [count, n]) -> how often each occurs, as [rows, count].
Term countGrams(Builder& b, Value tokens, Value grams, int64_t stride) {
  const int64_t size = grams.dim(1).constant();
  const Dim starts = maxOf(0, tokens.dim(1) - (size - 1) * stride);
  Value matches;
  for (int64_t place = 0; place < size; ++place) {
    const Value seen = sliceAxis(b, tokens, 1, minOf(place * stride, tokens.dim(1)), starts);
    const Term same = equals({b, unsqueeze(b, seen, 1)}, sliceAxis(b, grams, 1, place, 1));
    matches = matches ? same & matches : same;
  }
  return {b, squeeze(b, reduce(b, cast(b, matches, ElementType::Float32), Reduction::Sum, {2}), 2)};
}

Value importTfIdfVectorizer(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (node.has("pool_strings")) fail("strings are not supported");
  if (x.rank() != 1 && x.rank() != 2)
    fail("the input is {}, but must have rank 1 or 2", x.type().text());
  const Value tokens = withRank(b, cast(b, x, ElementType::Int64), 2);
  const Extents pool = node.integers("pool_int64s");
  const Extents columns = node.integers("ngram_indexes");
  Extents bounds = node.integers("ngram_counts");
  bounds.push_back(std::ssize(pool));
  const int64_t skips = node.integer("max_skip_count");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) > kMaxExtent ||
      bounds.front() != 0 || !std::ranges::is_sorted(bounds)) {
    fail("its ngram_indexes or ngram_counts are not valid");
  }
  if (skips > kMaxGramsAndSkips || std::ssize(bounds) > kMaxGramsAndSkips) {
    fail("grams and skips are limited to {} tokens", kMaxGramsAndSkips);
  }
  const Dim width = std::ranges::max(columns) + 1;
  Term counts(b, broadcastTo(b, scalar(b, 0, ElementType::Float32), {tokens.dim(0), width}));
  int64_t firstGram = 0;
  for (int64_t size = 1; size < std::ssize(bounds); ++size) {
    const int64_t count = (bounds[size] - bounds[size - 1]) / size;
    firstGram += count;
    if (firstGram > std::ssize(columns)) fail("it has more grams than ngram_indexes");
    if (size < node.integer("min_gram_length") || size > node.integer("max_gram_length")) continue;
    const Value grams =
        reshape(b, integerVector(b, std::span(pool).subspan(bounds[size - 1], count * size)),
                {count, size});
    const Value targets = integerVector(b, std::span(columns).subspan(firstGram - count, count));
    for (int64_t skip = 0; skip <= (size == 1 ? 0 : skips); ++skip) {
      const Value found = countGrams(b, tokens, grams, skip + 1);
      counts = {b, scatterElements(b, counts, broadcastTo(b, targets, found.shape()), found, 1,
                                   ScatterMode::Add)};
    }
  }
  const size_t mode = node.choiceIndex("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) counts = atMost(counts, 1);
  if (const std::vector<double> weights = node.reals("weights"); mode != 0 && !weights.empty()) {
    counts = counts *
             constant(b, Tensor::fromDoubles(ElementType::Float32, {std::ssize(weights)}, weights));
  }
  return x.rank() == 1 ? counts.reshaped({width}) : counts;
}

}  // namespace

OperatorTable ngramOperators() {
  return {{kOnnxDomain, "TfIdfVectorizer", importTfIdfVectorizer}};
}

}  // namespace rlx::compiler
