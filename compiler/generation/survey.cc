#include "compiler/generation/survey.h"

#include "compiler/generation/counted_positions.h"
#include "compiler/generation/request.h"
#include "compiler/generation/steady_keys.h"

namespace rlx::compiler {
namespace {

bool countsPositions(Builder& b, const Decoder& decoder, Dim batch) {
  const Dim past = b.newSymbol({1, kMaxExtent});
  Types parameters = decoder.storeTypes(batch, b.newSymbol());
  const Type column{ElementType::Int64, {batch, 1}};
  parameters.insert(parameters.begin(), {column, column, {ElementType::Int64, {batch, past + 1}}});
  const std::unique_ptr<Region> step = b.buildRegion(parameters, [&](const Values& values) {
    return Values{
        decoder.call({values[0], values[1], values[2], {values.begin() + 3, values.end()}}).logits};
  });
  return usesLengthAsPosition(*step, past);
}

}  // namespace

Survey surveyDecoder(Builder& b, const Decoder& decoder, const Memory* memory,
                     const SignatureOptions& options) {
  const Dim batch = memory != nullptr ? memory->states.dim(0)
                                      : inputExtent(b, "batch", decoder.batchEntry(), options);
  const Type matrix{ElementType::Int64, {batch, b.newSymbol({1, kMaxExtent})}};
  const std::unique_ptr<Region> prefill =
      b.buildRegion(Types(3, matrix), [&](const Values& values) {
        DecoderOutputs outputs = decoder.call(
            {.tokens = values[0], .positions = values[1], .mask = values[2], .memory = memory});
        outputs.stores.insert(outputs.stores.begin(), outputs.logits);
        return outputs.stores;
      });
  return {
      .vocabulary = prefill->results[0].dim(1).constant(),
      .table = findPositionTable(*prefill, prefill->parameters[1]),
      .hasSteadyKeys = !dependOnWholeText({prefill->results.begin() + 1, prefill->results.end()}),
      .countsPadding = memory == nullptr && decoder.hasInput("attention_mask") &&
                       !decoder.hasInput("position_ids") && countsPositions(b, decoder, batch)};
}

}  // namespace rlx::compiler
