#include <limits>
#include <utility>

#include "compiler/generation/open_rows.h"
#include "compiler/generation/searches.h"
#include "compiler/generation/tallies.h"
#include "compiler/generation/token_rules.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/random.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// The model's own random nodes are numbered from 0. The first token and the loop share this
/// stream.
constexpr RandomStream kStream{.number = std::numeric_limits<int32_t>::max()};

/// What passes from one token to the next.
struct Progress {
  Value continues;  ///< A bool scalar.
  Value isOpen;     ///< A bool column.
  Value token;      ///< A column: each row's last, which the decoder has yet to read.
  Replies replies;
  Values stores;

  static Progress from(const Values& all) {
    return {all[0], all[1], all[2], {all[3], all[4], all[5]}, {all.begin() + 6, all.end()}};
  }

  Values flat() const {
    Values all = {continues,    isOpen,          token,
                  replies.text, replies.lengths, replies.logProbabilities};
    all.insert(all.end(), stores.begin(), stores.end());
    return all;
  }
};

class Sampler {
 public:
  explicit Sampler(const Task& task) : task_(task), b_(task.b), request_(task.request) {}

  Progress run(Value logits, const Values& stores) {
    const Dim batch = request_.batch();
    Progress first{.isOpen = Term(b_, request_.rowLimits) > 0,
                   .token = sliceAxis(b_, request_.tokens, 1, request_.prompt() - 1, 1),
                   .replies = {startTexts(task_), broadcastTo(b_, dimScalar(b_, 0), {batch, 1})},
                   .stores = stores};
    if (task_.wantsLogProbabilities) {
      first.replies.logProbabilities =
          broadcastTo(b_, scalarLike(b_, 0, logits), {batch, 1 + task_.laterTokens()});
    }
    draw(first, OpenRows(task_, first.isOpen, false), logits, request_.prompt());
    const Dim isChosen = isEqual(request_.beams, 1);
    first.continues = announceIf(both(isChosen, isLess(0, request_.maxNewTokens)), first);
    const Reading reading{
        .start = request_.prompt(), .trips = task_.laterTokens(), .isConditional = true};
    return Progress::from(buildReadingLoop(
        task_, reading, first.flat(),
        [&](Dim past, const Values& now) { return step(past, Progress::from(now)).flat(); }));
  }

 private:
  Progress step(Dim past, Progress progress) {
    const OpenRows rows(task_, progress.isOpen, true);
    const Value places = rows.mayBeFewer() ? rows.numbers() : Value();
    const DecoderOutputs outputs = readToken(task_, past,
                                             {.tokens = rows.pick(progress.token),
                                              .stores = progress.stores,
                                              .slots = places,
                                              .sources = places});
    progress.stores = outputs.stores;
    draw(progress, rows, outputs.logits, past + 1);
    progress.continues = announceAndAsk(progress);
    return progress;
  }

  /// Adds a token to the texts of that length. A row that has ended repeats its last.
  void draw(Progress& progress, const OpenRows& rows, Value logits, Dim length) {
    Replies& replies = progress.replies;
    const Dim made = length - request_.prompt();
    // Before the rules, which may then change the logits where they lie.
    const Value logProbabilities =
        task_.wantsLogProbabilities ? logSoftmax(b_, logits, 1) : Value();
    const Value scores = applyRules(
        task_, logits, {rows.pick(filledPart(task_, replies.text, length)), length, rows.numbers()},
        made == 0);
    const auto vector = [&](Value column) { return squeeze(b_, column, 1); };
    const Value token =
        b_.add(Sample{kStream}, {scores, vector(rows.pick(request_.temperatures)), request_.topK,
                                 request_.topP, request_.minP, vector(rows.numbers()),
                                 vector(rows.pick(request_.seeds)), dimScalar(b_, made)});
    progress.token = rows.put(progress.token, token);
    replies.text = withColumn(b_, replies.text, length, progress.token);
    if (logProbabilities) {
      const Value none = broadcastTo(b_, scalarLike(b_, 0, logits), progress.token.shape());
      const Value column = rows.put(none, gatherElements(b_, logProbabilities, token, 1));
      replies.logProbabilities = withColumn(b_, replies.logProbabilities, made, column);
    }
    const Term wasOpen(b_, progress.isOpen);
    replies.lengths = wasOpen.as(ElementType::Int64) + replies.lengths;
    const Texts all{replies.text, length + 1, unsqueeze(b_, iota(b_, request_.batch()), 1)};
    progress.isOpen = wasOpen & isNot({b_, haveEnded(task_, all)});
  }

  Value announceAndAsk(const Progress& progress) {
    return Term(b_, announce(b_, progress.token)) & (countOf({b_, progress.isOpen}) > 0);
  }

  Value announceIf(Dim condition, const Progress& progress) {
    Regions branches;
    branches.push_back(b_.buildRegion(
        {}, [&](const Values&) { return Values{dimScalar(b_, 0, ElementType::Bool)}; }));
    branches.push_back(
        b_.buildRegion({}, [&](const Values&) { return Values{announceAndAsk(progress)}; }));
    return buildCase(b_, dimScalar(b_, condition), std::move(branches)).front();
  }

  const Task& task_;
  Builder& b_;
  const Request& request_;
};

}  // namespace

Replies sampleReplies(const Task& task, Value logits, Values& stores) {
  Progress last = Sampler(task).run(logits, stores);
  stores = std::move(last.stores);
  return last.replies;
}

}  // namespace rlx::compiler
