// Beam k of row r writes its new positions to slot r * beams + k. A beam that continues another
// takes over that one's list of slots, so no key is ever moved.
#include <limits>
#include <utility>

#include "compiler/generation/open_rows.h"
#include "compiler/generation/searches.h"
#include "compiler/generation/tallies.h"
#include "compiler/generation/token_rules.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr double kNone = -std::numeric_limits<double>::infinity();

/// Axis 0 of each is the batch. Scores descend along axis 1, and kNone marks a free place.
struct Search {
  Value isOpen;            ///< A bool column.
  Value texts;             ///< int64 [batch, beams, room]
  Value slots;             ///< int64 [batch, beams, the stores' positions]
  Value scores;            ///< float32 [batch, beams]: sums of log-probabilities.
  Value logProbabilities;  ///< float32 [batch, beams, new tokens], or null.
  Value endedScores;       ///< float32 [batch, beams]: of the best texts that have ended.
  Replies best;            ///< The first of those.

  static constexpr int kCount = 9;

  static Search from(std::span<const Value> all) {
    return {all[0], all[1], all[2], all[3], all[4], all[5], {all[6], all[7], all[8]}};
  }

  Values flat() const {
    return {isOpen,
            texts,
            slots,
            scores,
            logProbabilities,
            endedScores,
            best.text,
            best.lengths,
            best.logProbabilities};
  }
};

/// The likeliest continuations of a row's beams, along axis 1 by descending score.
struct Candidates {
  Value texts;
  Value parents;
  Value scores;
  Value logProbabilities;
  Value haveEnded;
};

class BeamSearch {
 public:
  explicit BeamSearch(const Task& task)
      : task_(task), b_(task.b), request_(task.request), beams_(request_.beams) {}

  Replies run(Value logits, Values& stores) {
    const Search empty = start(stores.front().dim(task_.decoder.positionAxes().front()));
    const Shape repeated = {request_.batch(), beams_, task_.vocabulary};
    const Value firstLogits = mergeBeams(broadcastTo(b_, unsqueeze(b_, logits, 1), repeated));
    const OpenRows all(task_, empty.isOpen, false);
    const Search filled = filledPartOf(empty, request_.prompt());
    const Search first =
        merge(all, empty, filled, advance(all, filled, firstLogits, request_.prompt()));
    const Reading reading{.start = request_.prompt(),
                          .trips = task_.laterTokens() * isLess(1, beams_),
                          .isConditional = true};
    const Values last = buildReadingLoop(task_, reading, carriesOf(first, stores),
                                         std::bind_front(&BeamSearch::step, this));
    stores = storesIn(last);
    return searchIn(last).best;
  }

 private:
  Values carriesOf(const Search& search, const Values& stores) {
    Values carries = search.flat();
    carries.insert(carries.begin(), countOf({b_, search.isOpen}) > 0);
    carries.insert(carries.end(), stores.begin(), stores.end());
    return carries;
  }
  static Search searchIn(const Values& carries) {
    return Search::from(std::span(carries).subspan(1));
  }
  static Values storesIn(const Values& carries) {
    return {carries.begin() + 1 + Search::kCount, carries.end()};
  }

  Term number(double value) { return {b_, scalar(b_, value, ElementType::Float32)}; }

  /// From [rows, n, width] to [rows * n, width].
  Value mergeBeams(Value x) { return reshape(b_, x, {x.dim(0) * x.dim(1), x.dim(2)}); }

  /// A column with each row `count` times.
  Value repeatRows(Value column, Dim count) {
    return mergeBeams(broadcastTo(b_, unsqueeze(b_, column, 1), {column.dim(0), count, 1}));
  }

  /// Of [rows, n, width], the lines that int64 [rows, m] names. Null for null.
  Value take(Value x, Value which) {
    return x ? gatherTuples(b_, x, unsqueeze(b_, which, 2), 1) : x;
  }

  /// All beams are the prompt, and only the first counts.
  Search start(Dim positions) {
    const Dim batch = request_.batch();
    const auto forBeams = [&](Value matrix, Dim width) {
      return broadcastTo(b_, unsqueeze(b_, matrix, 1), {batch, beams_, width});
    };
    Search search{.isOpen = Term(b_, request_.rowLimits) > 0};
    search.best = {startTexts(task_), broadcastTo(b_, dimScalar(b_, 0), {batch, 1})};
    search.texts = forBeams(search.best.text, search.best.text.dim(1));
    search.slots = forBeams(unsqueeze(b_, iota(b_, batch), 1), positions);
    search.scores =
        broadcastTo(b_, choose(countTo(b_, beams_) > 0, number(kNone), 0), {batch, beams_});
    search.endedScores = broadcastTo(b_, number(kNone), {batch, beams_});
    if (task_.wantsLogProbabilities) {
      const Dim count = 1 + task_.laterTokens();
      search.best.logProbabilities = broadcastTo(b_, number(0), {batch, count});
      search.logProbabilities = forBeams(search.best.logProbabilities, count);
    }
    return search;
  }

  Values step(Dim past, const Values& carries) {
    const Search all = searchIn(carries);
    const OpenRows rows(task_, all.isOpen, true);
    const Search filled = filledPartOf(all, past + 1);
    Values picked = filled.flat();
    for (Value& value : picked) value = rows.pick(value);
    Search open = Search::from(picked);
    const Term own = Term(b_, rows.numbers()) * integerOf(b_, beams_) + iota(b_, beams_);
    open.slots = withColumn(b_, open.slots, past, unsqueeze(b_, own, 2));
    const DecoderOutputs outputs =
        readToken(task_, past,
                  {.tokens = gather(b_, mergeBeams(open.texts), dimVector(b_, {past}), 1),
                   .stores = storesIn(carries),
                   .slots = mergeBeams(open.slots),
                   .sources = repeatRows(rows.numbers(), beams_)});
    return carriesOf(merge(rows, all, filled, advance(rows, open, outputs.logits, past + 1)),
                     outputs.stores);
  }

  /// The columns that adding a token to texts of that length reads or writes.
  Search filledPartOf(Search search, Dim length) const {
    const Dim made = length + 1 - request_.prompt();
    search.texts = filledPart(task_, search.texts, length + 1);
    search.slots = filledPart(task_, search.slots, length);
    search.logProbabilities = filledPart(task_, search.logProbabilities, made);
    search.best.text = filledPart(task_, search.best.text, length + 1);
    search.best.logProbabilities = filledPart(task_, search.best.logProbabilities, made);
    return search;
  }

  /// `all`, with the open rows of its filled part changed.
  Search merge(const OpenRows& rows, const Search& all, const Search& filled, const Search& open) {
    Values merged = all.flat();
    const Values parts = filled.flat();
    const Values changed = open.flat();
    for (size_t index = 0; index < merged.size(); ++index) {
      Value& whole = merged[index];
      const Value part = rows.put(parts[index], changed[index]);
      whole = whole == parts[index] ? part : updateSlice(b_, whole, part, Shape(whole.rank(), 0));
    }
    return Search::from(merged);
  }

  /// Enough that the beams can be filled even if each one's every way to end is among them.
  Dim candidateCount() const {
    const Dim ends = request_.endTokens.dim(0) + request_.stopSequences.dim(0);
    return beams_ * minOf(maxOf(1 + ends, 2), task_.vocabulary);
  }

  Candidates findCandidates(const OpenRows& rows, const Search& search, Value logits, Dim length) {
    const Dim count = candidateCount();
    const Shape all = {rows.count(), beams_ * task_.vocabulary};
    const Value logProbabilities = logSoftmax(b_, logits, 1);
    Term allowed(b_,
                 applyRules(task_, logProbabilities,
                            {mergeBeams(search.texts), length, repeatRows(rows.numbers(), beams_)},
                            length == request_.prompt()));
    if (task_.rules.renormalizes) allowed = {b_, logSoftmax(b_, allowed, 1)};
    const Term sums = allowed + reshape(b_, search.scores, {logits.dim(0), 1});
    // A NaN would count as the greatest.
    const Values top =
        b_.addNode(TopK{1, count}, {choose(sums > kNone, sums, kNone).reshaped(all)});
    const Term places(b_, top[1]);
    const Term vocabulary = integerOf(b_, task_.vocabulary);
    Candidates found{.parents = places / vocabulary, .scores = top[0]};
    found.texts = withColumn(b_, take(search.texts, found.parents), length,
                             unsqueeze(b_, places % vocabulary, 2));
    if (search.logProbabilities) {
      const Value own = gatherElements(b_, reshape(b_, logProbabilities, all), places, 1);
      found.logProbabilities = withColumn(b_, take(search.logProbabilities, found.parents),
                                          length - request_.prompt(), unsqueeze(b_, own, 2));
    }
    const Texts texts{mergeBeams(found.texts), length + 1, repeatRows(rows.numbers(), count)};
    found.haveEnded = reshape(b_, haveEnded(task_, texts), {rows.count(), count});
    return found;
  }

  Term penalized(Term scores, Term lengths) {
    const Value base = lengths.as(ElementType::Float32);
    return scores / applyFunction(b_, Function::Power, {base, request_.lengthPenalty});
  }

  /// A text counts only if it would have been one of the beams.
  void collectEnded(Search& search, const Candidates& found, Term made) {
    const auto leading = [&](Value x) { return Term(b_, sliceAxis(b_, x, 1, 0, beams_)); };
    const Term scores =
        choose(leading(found.haveEnded), penalized(leading(found.scores), made), kNone);
    const Value which = argMax(b_, scores, 1);
    const Term isBest =
        Term(b_, gatherElements(b_, scores, which, 1)) > sliceAxis(b_, search.endedScores, 1, 0, 1);
    const auto better = [&](Value candidates, Value old) {
      return old ? where(b_, isBest, squeeze(b_, take(candidates, which), 1), old) : old;
    };
    search.best = {better(found.texts, search.best.text), choose(isBest, made, search.best.lengths),
                   better(found.logProbabilities, search.best.logProbabilities)};
    search.endedScores = b_.add(TopK{1, beams_}, {concat(b_, {search.endedScores, scores}, 1)});
  }

  Value mayImprove(const OpenRows& rows, const Search& search, Term made) {
    const BeamStop stop = task_.rules.beamStop;
    const Term worst(b_, sliceAxis(b_, search.endedScores, 1, beams_ - 1, 1));
    Term length = made;
    if (stop == BeamStop::WhenUnableToImprove) {
      length =
          choose(Term(b_, request_.lengthPenalty) > 0, {b_, rows.pick(request_.rowLimits)}, made);
    }
    const Term isHopeful = penalized({b_, sliceAxis(b_, search.scores, 1, 0, 1)}, length) > worst;
    return stop == BeamStop::AtOnce ? isHopeful & equals(worst, kNone) : isHopeful;
  }

  /// Adds a token to the open rows' texts, which have that length. `logits` has a row for each
  /// beam.
  Search advance(const OpenRows& rows, Search search, Value logits, Dim length) {
    const Candidates found = findCandidates(rows, search, logits, length);
    const Term made = integerOf(b_, length + 1 - request_.prompt());
    collectEnded(search, found, made);
    const Values going =
        b_.addNode(TopK{1, beams_}, {choose({b_, found.haveEnded}, number(kNone), found.scores)});
    search.scores = going[0];
    search.texts = take(found.texts, going[1]);
    search.slots = take(search.slots, gatherElements(b_, found.parents, going[1], 1));
    search.logProbabilities = take(found.logProbabilities, going[1]);
    search.isOpen = mayImprove(rows, search, made);
    return search;
  }

  const Task& task_;
  Builder& b_;
  const Request& request_;
  Dim beams_;
};

}  // namespace

Replies searchBeams(const Task& task, Value logits, Values& stores) {
  return BeamSearch(task).run(logits, stores);
}

}  // namespace rlx::compiler
