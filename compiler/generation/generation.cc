#include "compiler/generation/generation.h"

#include <utility>

#include "compiler/error.h"
#include "compiler/generation/counted_positions.h"
#include "compiler/generation/decoder.h"
#include "compiler/generation/position_table.h"
#include "compiler/generation/request.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/host.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// For a model whose positions are computed, and so have no end.
constexpr int64_t kDefaultMaxLength = 4096;
constexpr int64_t kLargestMaxLength = int64_t{1} << 24;

/// What passes from one token to the next.
struct Progress {
  Value continues;    ///< A bool scalar.
  Value token;        ///< [batch, 1]: the last one drawn, which the model has yet to read.
  Value position;     ///< [batch, 1]: of that token.
  Value hasEnded;     ///< [batch, 1]
  Value hasOccurred;  ///< [batch, vocabulary]: whether a token is in the history.
  Value history;      ///< [batch, past]: the tokens in the caches.
  Values caches;

  static constexpr int kHistory = 5;

  static Progress from(const Values& values) {
    const Values caches(values.begin() + kHistory + 1, values.end());
    return {values[0], values[1], values[2], values[3], values[4], values[kHistory], caches};
  }

  Values flat() const {
    Values values = {continues, token, position, hasEnded, hasOccurred, history};
    values.insert(values.end(), caches.begin(), caches.end());
    return values;
  }
};

class Generator {
 public:
  Generator(const OpenModel& model, const SignatureOptions& signature, int64_t maxLength)
      : b_(model.b), maxLength_(maxLength), decoder_(model, signature) {
    b_.setOrigin(std::make_shared<Origin>("generate", "--generate"));
    request_ = declareRequest(b_, decoder_, signature);
  }

  void build() {
    const Dim prompt = request_.tokens.dim(1);
    const Value counts = cumulativeSum(b_, request_.mask, 1);
    const Value positions = maximum(b_, subtract(b_, counts, one()), dimScalar(b_, 0));
    const DecoderOutputs prefill = decoder_.call({request_.tokens, positions, request_.mask});
    const int64_t maxLength = chooseMaxLength(positions);
    refuseHarmfulPadding();
    b_.require(isLess(prompt, maxLength),
               text("the prompt is too long: it has {{}} tokens, and --max-length {} leaves room "
                    "for at most {}",
                    maxLength, maxLength - 1),
               {prompt});
    const Dim wanted = maxOf(minOf(request_.maxNewTokens, maxLength - prompt), 0);

    const Value none = broadcastTo(b_, scalar(b_, 0, ElementType::Bool), prefill.logits.shape());
    Progress first{.position = sliceAxis(b_, counts, 1, prompt - 1, 1),
                   .hasOccurred = markTokens(b_, none, request_.tokens),
                   .history = request_.tokens,
                   .caches = prefill.caches};
    first.token = drawTokens(b_, request_, prefill.logits, first.hasOccurred);
    first.hasEnded = areEndTokens(b_, request_, first.token);
    first.continues = announceIf(isLess(0, wanted), first);
    const Progress last = loop(first, maxOf(wanted - 1, 0), maxLength);
    const Value all = concat(b_, {last.history, last.token}, 1);
    // A symbol, so that the plan's signature shows a name and not a formula.
    const Dim generated = b_.graph().dims()->symbol("generated", {0, maxLength - 1});
    b_.addNodeWithoutResults(ReadDims{{generated}},
                             {dimVector(b_, {clamp(all.dim(1) - prompt, 0, wanted)})});
    b_.addOutput("tokens", sliceAxis(b_, all, 1, prompt, generated));
  }

 private:
  Value one() { return dimScalar(b_, 1); }

  void refuseHarmfulPadding() {
    const Dim isUnpadded = isEqual(request_.padding, 0);
    if (!decoder_.hasInput("attention_mask")) {
      b_.require(isUnpadded,
                 "attention_mask has padding, but the model takes no mask\n"
                 "  give prompts of one length");
    } else if (!decoder_.hasInput("position_ids") && countsPositions()) {
      b_.require(isUnpadded,
                 "attention_mask has padding, but the model takes no position_ids and would count "
                 "the padding as positions\n"
                 "  give prompts of one length, or export the model with position_ids");
    }
  }

  /// Imports a step only to look at it.
  bool countsPositions() {
    const Dim batch = request_.tokens.dim(0);
    const Dim past = b_.newSymbol({1, kLargestMaxLength});
    Types parameters = decoder_.cacheTypes(batch, past);
    const Type column{ElementType::Int64, {batch, 1}};
    parameters.insert(parameters.begin(),
                      {column, column, {ElementType::Int64, {batch, past + 1}}});
    const std::unique_ptr<Region> step = b_.buildRegion(parameters, [&](const Values& values) {
      return Values{
          decoder_.call({values[0], values[1], values[2], {values.begin() + 3, values.end()}})
              .logits};
    });
    return usesLengthAsPosition(*step, past);
  }

  int64_t chooseMaxLength(Value positions) {
    const std::optional<PositionTable> table = findPositionTable(b_.graph().body(), positions);
    int64_t length = maxLength_;
    if (length == 0) length = table ? table->positions : kDefaultMaxLength;
    if (table && length > table->positions) {
      fail(
          "--max-length {0} is past the model's position table: {1} has {2} positions\n"
          "  give --max-length {2} or less",
          length, table->origin->text(), table->positions);
    }
    if (length < 2 || length > kLargestMaxLength) {
      fail("--max-length {} is outside 2..{}", length, kLargestMaxLength);
    }
    return length;
  }

  /// Shows the new tokens to the application. Gives whether to go on.
  Value announce(const Progress& progress) {
    const Value isWanted = b_.add(Hook{"token"}, {squeeze(b_, progress.token, 1)});
    const Value hasOpenRows = cast(b_, countFalse(b_, progress.hasEnded), ElementType::Bool);
    return applyFunction(b_, Function::And, {isWanted, hasOpenRows});
  }

  Value announceIf(Dim condition, const Progress& progress) {
    Regions branches;
    branches.push_back(b_.buildRegion(
        {}, [&](const Values&) { return Values{dimScalar(b_, 0, ElementType::Bool)}; }));
    branches.push_back(
        b_.buildRegion({}, [&](const Values&) { return Values{announce(progress)}; }));
    return buildCase(b_, dimScalar(b_, condition), std::move(branches)).front();
  }

  Progress step(const Progress& now, Value wholeMask) {
    Progress next{.hasOccurred = markTokens(b_, now.hasOccurred, now.token),
                  .history = concat(b_, {now.history, now.token}, 1)};
    const Value mask = sliceAxis(b_, wholeMask, 1, 0, next.history.dim(1));
    const DecoderOutputs outputs = decoder_.call({now.token, now.position, mask, now.caches});
    next.caches = outputs.caches;
    // Only now, so that it can take the place of the old one.
    next.position = add(b_, now.position, one());
    // A row that has ended repeats its last token.
    next.token = where(b_, now.hasEnded, now.token,
                       drawTokens(b_, request_, outputs.logits, next.hasOccurred));
    next.hasEnded = areEndTokens(b_, request_, next.token);
    next.continues = announce(next);
    return next;
  }

  /// Not made with buildLoop, which would give each cache a length of its own.
  Progress loop(const Progress& first, Dim trips, int64_t maxLength) {
    const Dim batch = first.token.dim(0);
    const Dim past = b_.graph().dims()->symbol("past", {1, maxLength - 1});
    const Value wholeMask = pad(b_, request_.mask, one(), {0, 0}, {0, trips});
    const Values carries = first.flat();
    Types parameters = typesOf(std::span(carries).first(Progress::kHistory));
    parameters.insert(parameters.begin(), one().type());
    parameters.push_back({ElementType::Int64, {batch, past}});
    for (const Type& type : decoder_.cacheTypes(batch, past)) parameters.push_back(type);
    Regions body;
    body.push_back(b_.buildRegion(parameters, [&](const Values& values) {
      return step(Progress::from({values.begin() + 1, values.end()}), wholeMask).flat();
    }));
    const Loop op{.maxTrips = trips,
                  .conditional = true,
                  .carryCount = static_cast<int>(carries.size()),
                  .symbols = {past}};
    return Progress::from(b_.addNode(op, carries, std::move(body)));
  }

  Builder& b_;
  int64_t maxLength_;
  Decoder decoder_;
  Request request_;
};

}  // namespace

Graph buildGeneration(const GenerationSettings& settings, const SignatureOptions& signature,
                      const Reporter& reporter) {
  return importModel(settings.files.decoder, signature, {}, reporter, [&](const OpenModel& open) {
    Generator(open, signature, settings.maxLength).build();
  });
}

}  // namespace rlx::compiler
