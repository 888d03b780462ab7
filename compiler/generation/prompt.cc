#include "compiler/generation/prompt.h"

#include <utility>

#include "compiler/generation/tallies.h"
#include "compiler/generation/token_rules.h"
#include "compiler/ir/ops/cache/cache.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Products of this many rows are at their full speed.
constexpr int64_t kChunkRows = 512;
constexpr int64_t kShortestChunk = 32;
/// About so many tokens of a whole prompt are read in the time of one that is read alone.
constexpr int64_t kCostOfLoneToken = 8;

DecoderInputs partOfPrompts(const Task& task, Dim start, Dim count) {
  Builder& b = task.b;
  const Request& request = task.request;
  const Value positions = atLeast(Term(b, cumulativeSum(b, request.mask, 1)) - 1, 0);
  return {.tokens = sliceAxis(b, request.tokens, 1, start, count),
          .positions = sliceAxis(b, positions, 1, start, count),
          .mask = sliceAxis(b, request.mask, 1, 0, start + count),
          .memory = task.memoryIfAny()};
}

/// Puts the likeliest language after the first token in the place of each negative one.
void chooseLanguage(Task& task) {
  Builder& b = task.b;
  Request& request = task.request;
  const Value languages = tokenList(task, task.rules.languages);
  if (languages.dim(0) == 0) {
    b.require(
        negation(request.leavesLanguageOpen),
        "decoder_input_ids has a negative number, but the model has no languages to choose from");
    return;
  }
  // Of this only the projections of the memory remain, which the two later calls then share.
  DecoderInputs unread = partOfPrompts(task, 0, request.prompt());
  unread.tokens = broadcastTo(b, dimScalar(b, 0), request.tokens.shape());
  task.decoder.call(unread);

  Regions branches;
  branches.push_back(b.buildRegion({}, [&](const Values&) { return Values{request.tokens}; }));
  branches.push_back(b.buildRegion({}, [&](const Values&) {
    const Value logits = task.decoder.call(partOfPrompts(task, 0, 1)).logits;
    const Value chosen = gather(b, languages, argMax(b, gather(b, logits, languages, 1), 1), 0);
    const Term given(b, request.tokens);
    return Values{choose(given < 0, {b, chosen}, given)};
  }));
  request.tokens =
      buildCase(b, dimScalar(b, request.leavesLanguageOpen), std::move(branches)).front();
}

/// With `isWhole` its only trip, if it has one, reads the prompts from their start.
DecoderOutputs readOn(const Task& task, const Reading& reading, const DecoderOutputs& before,
                      bool isWhole) {
  Values carries = before.stores;
  carries.push_back(before.logits);
  carries = buildReadingLoop(task, reading, carries, [&](Dim past, const Values& now) {
    DecoderInputs inputs = partOfPrompts(task, isWhole ? 0 : past, reading.count(past));
    inputs.stores.assign(now.begin(), now.end() - 1);
    DecoderOutputs outputs = task.decoder.call(inputs);
    outputs.stores.push_back(outputs.logits);
    return outputs.stores;
  });
  return {carries.back(), {carries.begin(), carries.end() - 1}};
}

DecoderOutputs readIntoKeptStores(const Task& task, const Types& types) {
  Builder& b = task.b;
  const Dim batch = task.request.batch();
  const Dim prompt = task.request.prompt();
  const bool readsChunks = task.decoder.takesManyAfterPast();
  Dim kept = task.request.keptPositions;
  if (!readsChunks) kept = kept * isAtMost((prompt - kept) * kCostOfLoneToken, prompt);
  const DecoderOutputs opened{
      broadcastTo(b, scalar(b, 0, ElementType::Float32), {batch, task.vocabulary}),
      b.addNode(OpenCache{types, task.decoder.positionAxes(), kept, batch}, {})};
  if (readsChunks) {
    const Dim chunk = maxOf(floorDivide(kChunkRows, batch), kShortestChunk);
    const auto count = [&](Dim past) { return maxOf(minOf(prompt - past, chunk), 1); };
    return readOn(task, {kept, maxOf(ceilDivide(prompt - kept, chunk), 0), count}, opened, false);
  }
  const Dim isFresh = isEqual(kept, 0);
  const DecoderOutputs whole =
      readOn(task, {0, isFresh, [&](Dim /*past*/) { return prompt; }}, opened, true);
  const Dim start = maxOf(kept, 1);
  return readOn(task, {start, maxOf(prompt - start, 0) * negation(isFresh)}, whole, false);
}

}  // namespace

DecoderOutputs readPrompts(Task& task, bool keepsCache) {
  const Request& request = task.request;
  const Types types = task.decoder.storeTypes(request.batch() * request.beams,
                                              request.prompt() + task.laterTokens());
  if (keepsCache) return readIntoKeptStores(task, types);
  if (task.memory) chooseLanguage(task);
  DecoderInputs inputs = partOfPrompts(task, 0, request.prompt());
  for (const Type& type : types) inputs.stores.push_back(task.b.add(Unfilled{type}, {}));
  DecoderOutputs outputs = task.decoder.call(inputs);
  if (task.memory) task.memory->stores = outputs.memoryStores;
  return outputs;
}

}  // namespace rlx::compiler
