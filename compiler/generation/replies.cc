#include "compiler/generation/replies.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/generation/tallies.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Of the replies at `steps`, which broadcasts against a column. One that has ended gives its last.
Value tokensAt(const Task& task, const Replies& replies, Term steps) {
  Builder& b = task.b;
  const Term places =
      atMost(steps, Term(b, replies.lengths) - 1) + integerOf(b, task.request.prompt());
  return gatherElements(b, replies.text, places, 1);
}

/// No token of a search is certain before its end, so all are announced then. Gives the lengths
/// that the application waited for.
Value announceAfterwards(const Task& task, const Replies& replies) {
  Builder& b = task.b;
  const Term longest = reduceAll({b, replies.lengths}, Reduction::Max);
  const LoopInputs inputs{.maxTrips = task.request.maxNewTokens * isLess(1, task.request.beams),
                          .conditional = true,
                          .carries = {longest > 0, dimScalar(b, 0)}};
  const Values last = buildLoop(b, inputs, [&](Value /*trip*/, const Values& now, const Values&) {
    const Term shown(b, now[1]);
    const Term wantsMore(b, announce(b, tokensAt(task, replies, shown)));
    return Values{wantsMore & (shown + 1 < longest), shown + 1};
  });
  return minimum(b, replies.lengths, last[1]);
}

}  // namespace

std::vector<std::string> chooseReplyOutputs(const SignatureOptions& options) {
  std::vector<std::string> names;
  for (const std::string& name : options.outputs) {
    if (name != "tokens" && name != "lengths" && name != "log_probabilities") {
      fail("--output {}: --generate gives \"tokens\", \"lengths\" and \"log_probabilities\"", name);
    }
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (names.empty()) names.emplace_back("tokens");
  return names;
}

void addReplyOutputs(const Task& task, const Replies& sampled, const Replies& searched,
                     const std::vector<std::string>& names, bool keepsCache) {
  Builder& b = task.b;
  const Request& request = task.request;
  const Term hasBeams = integerOf(b, request.beams) > 1;
  const Replies replies{where(b, hasBeams, searched.text, sampled.text),
                        where(b, hasBeams, announceAfterwards(task, searched), sampled.lengths),
                        task.wantsLogProbabilities ? where(b, hasBeams, searched.logProbabilities,
                                                           sampled.logProbabilities)
                                                   : Value()};
  const Term lengths(b, replies.lengths);

  // Symbols, so that the plan's signature shows names and not formulas.
  DimContext& dims = *b.graph().dims();
  const Dim generated = dims.symbol("generated", {0, task.maxLength - 1});
  const Dim cached = dims.symbol("cached", {0, task.maxLength - 1});
  const Dim failed = b.newSymbol();
  // A row's last token has not been read, and beams lie in other slots than the rows' own.
  const Term read = atLeast(reduceAll({b, sampled.lengths}, Reduction::Min) - 1, 0);
  Values facts = {
      reduceAll(lengths, Reduction::Max), read + integerOf(b, request.prompt()),
      countOf(hasBeams & equals({b, searched.lengths}, 0) & (Term(b, request.rowLimits) > 0))};
  for (Value& fact : facts) fact = withRank(b, fact, 1);
  b.addNodeWithoutResults(ReadDims{{generated, cached, failed}}, {concat(b, facts, 0)});
  b.require(isEqual(failed, 0),
            "beam search found no text for {} of the rows: their scores are -inf or NaN", {failed});

  const Term steps = countTo(b, generated);
  for (const std::string& name : names) {
    if (name == "tokens") b.addOutput(name, tokensAt(task, replies, steps));
    if (name == "lengths") b.addOutput(name, squeeze(b, lengths, 1));
    if (name != "log_probabilities") continue;
    b.addOutput(name, choose(steps < lengths,
                             {b, sliceAxis(b, replies.logProbabilities, 1, 0, generated)}, 0));
  }
  if (keepsCache) {
    b.addOutput("kept_tokens", sliceAxis(b, stateOf(b, request, sampled.text), 0, 0, cached));
  }
}

}  // namespace rlx::compiler
