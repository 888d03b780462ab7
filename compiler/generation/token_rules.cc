#include "compiler/generation/token_rules.h"

#include <algorithm>
#include <limits>

#include "compiler/error.h"
#include "compiler/generation/tallies.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int64_t kLongestNgram = 256;

Term ofRows(const Task& task, Value column, const Texts& texts) {
  return {task.b, gather(task.b, column, squeeze(task.b, texts.sources, 1), 0)};
}

/// int64 [rows, count]: the last tokens of each text. Those before its start are its first.
Term lastTokens(Builder& b, const Texts& texts, Dim count) {
  const Term places = countTo(b, count) + integerOf(b, texts.length - count);
  return {b, gather(b, texts.tokens, atLeast(places, 0), 1)};
}

class Rules {
 public:
  Rules(const Task& task, Value scores, const Texts& texts)
      : task_(task),
        b_(task.b),
        texts_(texts),
        history_(filledPart(task, texts.tokens, texts.length)),
        scores_(scores) {}

  Value apply(bool isFirst) {
    const TokenRules& rules = task_.rules;
    const Request& request = task_.request;
    const Term length = integerOf(b_, texts_.length);
    const Term made = length - integerOf(b_, request.prompt());
    penalizeRepeats();
    if (rules.noRepeatNgramSize > 0) banRepeatedNgrams(rules.noRepeatNgramSize);
    if (rules.minLength > 0 || rules.minNewTokens > 0) {
      const Term ends(b_, request.endTokens);
      const Term known = clamped(ends, 0, integerOf(b_, task_.vocabulary - 1));
      ban(known, equals(known, ends) & ((length < integerOf(b_, rules.minLength)) |
                                        (made < integerOf(b_, rules.minNewTokens))));
    }
    if (isFirst && rules.forcedFirst) force({*rules.forcedFirst}, equals(length, 1));
    if (!rules.forcedLast.empty()) {
      force(rules.forcedLast, equals(made + 1, ofRows(task_, request.rowLimits, texts_)));
    }
    suppress(rules.suppressed, 1);
    // A forced token counts as a part of the prompt.
    const Dim start = rules.forcedFirst ? maxOf(request.prompt(), 2) : request.prompt();
    if (isFirst || rules.forcedFirst)
      suppress(rules.suppressedFirst, isEqual(texts_.length, start));
    return scores_;
  }

 private:
  void penalizeRepeats() {
    const Value penalty = task_.request.repetitionPenalty;
    const Term seen(b_, gatherElements(b_, scores_, history_, 1));
    scores_ =
        scatterElements(b_, scores_, history_, choose(seen < 0, seen * penalty, seen / penalty), 1,
                        ScatterMode::Replace);
  }

  void banRepeatedNgrams(int64_t size) {
    if (size > kLongestNgram)
      fail("no_repeat_ngram_size is {}; the limit is {}", size, kLongestNgram);
    const Dim width = history_.dim(1);
    const Dim count = maxOf(width - size + 1, 0);
    const auto shifted = [&](int64_t offset) {
      return Term(b_, sliceAxis(b_, history_, 1, minOf(offset, width - count), count));
    };
    const Request& request = task_.request;
    const Term padding =
        integerOf(b_, request.prompt()) - reduce(b_, request.mask, Reduction::Sum, {1});
    const Term starts = countTo(b_, count);
    Term matches = (starts >= ofRows(task_, padding, texts_)) &
                   (starts <= integerOf(b_, texts_.length - size));
    const Term tail = lastTokens(b_, texts_, size - 1);
    for (int64_t offset = 0; offset < size - 1; ++offset) {
      matches = matches & equals(shifted(offset), sliceAxis(b_, tail, 1, offset, 1));
    }
    ban(shifted(size - 1), matches);
  }

  /// Both broadcast to [rows, n].
  void ban(Value tokens, Term conditions) {
    const Shape shape = {scores_.dim(0), tokens.dim(-1)};
    const Value changes = choose(conditions, {b_, scalar(b_, kNever, ElementType::Float32)}, 0);
    scores_ = scatterElements(b_, scores_, broadcastTo(b_, tokens, shape),
                              broadcastTo(b_, changes, shape), 1, ScatterMode::Add);
  }

  void suppress(const Tokens& tokens, Dim condition) {
    const Value list = tokenList(task_, tokens);
    if (list.dim(0) != 0) ban(list, {b_, dimScalar(b_, condition, ElementType::Bool)});
  }

  void force(const Tokens& tokens, Term condition) {
    std::vector<double> forced(task_.vocabulary, kNever);
    for (const int64_t token : tokens) {
      if (token < 0 || token >= task_.vocabulary) {
        fail("the forced token {} is not among the model's {}", token, task_.vocabulary);
      }
      forced[token] = 0;
    }
    const Tensor row = Tensor::fromDoubles(ElementType::Float32, {task_.vocabulary}, forced);
    scores_ = where(b_, condition, constant(b_, row), scores_);
  }

  const Task& task_;
  Builder& b_;
  const Texts& texts_;
  Value history_;
  Value scores_;
};

}  // namespace

Value applyRules(const Task& task, Value scores, const Texts& texts, bool isFirst) {
  return Rules(task, scores, texts).apply(isFirst);
}

Value haveEnded(const Task& task, const Texts& texts) {
  Builder& b = task.b;
  const Request& request = task.request;
  const Term made = integerOf(b, texts.length - request.prompt());
  const Term isEnd = anyAlong(equals(lastTokens(b, texts, 1), request.endTokens), 1);

  const Term stops(b, request.stopSequences);
  const Dim span = request.stopSequences.dim(1);
  const Term isOfReply = countTo(b, span) + made >= integerOf(b, span);
  const Term tail = choose(isOfReply, lastTokens(b, texts, span), -1);
  const Term differs = (stops >= 0) & isNot(equals(stops, unsqueeze(b, tail, 1)));
  const Term isStop = anyAlong(isNot(anyAlong(differs, 2)), 1).reshaped(isEnd.value().shape());
  return isEnd | isStop | (made >= ofRows(task, request.rowLimits, texts));
}

Value tokenList(const Task& task, const Tokens& tokens) {
  Tokens known = tokens;
  std::erase_if(known, [&](int64_t token) { return token < 0 || token >= task.vocabulary; });
  return integerVector(task.b, known);
}

}  // namespace rlx::compiler
