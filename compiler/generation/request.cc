#include "compiler/generation/request.h"

#include <algorithm>
#include <limits>

#include "compiler/error.h"
#include "compiler/generation/encoder.h"
#include "compiler/generation/tallies.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

constexpr int64_t kMostBeams = 64;

Tensor numberTensor(ElementType element, const Extents& shape, double number) {
  return Tensor::fromDoubles(element, shape, std::span(&number, 1));
}

Term lastColumn(Term matrix) {
  return {matrix.builder(), sliceAxis(matrix.builder(), matrix, 1, matrix.value().dim(1) - 1, 1)};
}

/// The values that the host must know, which it reads with one wait.
class Facts {
 public:
  explicit Facts(Builder& b) : b_(b) {}

  /// `use` gets the scalar as a Dim.
  void add(Value scalar, std::function<void(Dim)> use) {
    scalars_.push_back(withRank(b_, cast(b_, scalar, Int64), 1));
    uses_.push_back(std::move(use));
  }
  /// A "{}" in the message shows how many flags are set.
  void refuseAny(Term flags, std::string message) {
    add(countOf(flags), [this, message = std::move(message)](Dim count) {
      b_.require(isEqual(count, 0), message, {count});
    });
  }
  void read() {
    const Shape known = readDims(b_, concat(b_, scalars_, 0));
    for (size_t index = 0; index < known.size(); ++index) uses_[index](known[index]);
  }

 private:
  Builder& b_;
  Values scalars_;
  std::vector<std::function<void(Dim)>> uses_;
};

class Declaration {
 public:
  Declaration(Builder& b, const Decoder& decoder, const RequestDefaults& defaults)
      : b_(b), decoder_(decoder), defaults_(defaults), facts_(b) {}

  Request forDecoder(bool keepsCache, const SignatureOptions& options) {
    const Shape shape = {inputExtent(b_, "batch", decoder_.batchEntry(), options),
                         inputExtent(b_, "prompt", decoder_.sequenceEntry(), options)};
    const Term tokens(b_, b_.addInput({"input_ids"}, {Int64, shape}));
    const Term most = declareMaxNewTokens();
    const Term mask = declareMask(shape, "input_ids");
    facts_.refuseAny(isNot(lastColumn(mask)),
                     "attention_mask ends with 0 in {} of its rows\n  pad the prompts on the left");
    facts_.add(countOf(isNot(mask)), [this](Dim count) { request_.padding = count; });
    request_.tokens = choose(mask, tokens, lastColumn(tokens));
    request_.mask = mask.as(Int64);
    declareOptions(most, shape[0]);
    if (keepsCache) compareWithState();
    facts_.read();
    return request_;
  }

  Request forEncoderDecoder(const Encoder& encoder, const SignatureOptions& options) {
    const Dim batch = encoder.leadingShape().front();
    const Term most = declareMaxNewTokens();
    if (encoder.takesMask()) {
      const Term mask = declareMask(encoder.leadingShape(), "the encoder's input");
      facts_.refuseAny(isNot(anyAlong(mask, 1)), "attention_mask has only 0 in {} of its rows");
      request_.encoderMask = mask;
    }
    declareOptions(most, batch);
    declareDecoderPrompt(batch, options);
    facts_.read();
    return request_;
  }

 private:
  Dim symbol(std::string name, int64_t least) {
    return b_.graph().dims()->symbol(std::move(name), {least, kMaxExtent});
  }

  Term optional(std::string name, const Tensor& fallback, Shape shape) {
    return {b_, b_.addInput({std::move(name), fallback}, {fallback.type(), std::move(shape)})};
  }

  Term optionalFloat(std::string name, double fallback) {
    return optional(std::move(name), numberTensor(Float32, {}, fallback), {});
  }

  Term optionalInteger(std::string name, int64_t fallback) {
    return optional(std::move(name), Tensor::fromIntegers(Int64, {}, Extents{fallback}), {});
  }

  void requireRows(std::string_view name, Dim rows, Dim batch) {
    b_.require(either(isEqual(rows, 1), isEqual(rows, batch)),
               text("{} has {{}} rows, but the batch has {{}}", name), {rows, batch});
  }

  /// One value for each row or for all, as a column.
  Term optionalColumn(const std::string& name, ElementType element, double fallback, Dim batch) {
    const Dim rows = symbol(name + "_count", 1);
    const Term given = optional(name, numberTensor(element, {1}, fallback), {rows});
    requireRows(name, rows, batch);
    return {b_, broadcastTo(b_, unsqueeze(b_, given, 1), {batch, 1})};
  }

  Term declareMaxNewTokens() {
    const Term most = defaults_.maxNewTokens
                          ? optionalInteger("max_new_tokens", *defaults_.maxNewTokens)
                          : Term(b_, b_.addInput({"max_new_tokens"}, {Int64, {}}));
    facts_.add(most, [this](Dim count) {
      b_.require(isAtMost(0, count), "max_new_tokens is {}; it must not be negative", {count});
      request_.takesUsualLength = isEqual(count, defaults_.maxNewTokens.value_or(-1));
    });
    return most;
  }

  /// It has dimensions of its own, since its default, a single 1, can't have those of `shape`.
  Term declareMask(const Shape& shape, std::string_view masked) {
    const Dim rows = symbol("mask_rows", 1);
    const Dim columns = symbol("mask_columns", 1);
    const Term given = optional("attention_mask", numberTensor(Int64, {1, 1}, 1), {rows, columns});
    b_.require(either(isEqual(rows + columns, 2),
                      both(isEqual(rows, shape[0]), isEqual(columns, shape[1]))),
               text("attention_mask is [{{}}, {{}}], but {} is [{{}}, {{}}]", masked),
               {rows, columns, shape[0], shape[1]});
    return {b_, broadcastTo(b_, given.as(Bool), shape)};
  }

  /// C programs may know the first five by their places.
  void declareOptions(Term most, Dim batch) {
    const Term temperature = optionalFloat("temperature", defaults_.temperature);
    const Term topK = optionalInteger("top_k", defaults_.topK);
    const Term topP = optionalFloat("top_p", defaults_.topP);
    const Term penalty = optionalFloat("repetition_penalty", defaults_.repetitionPenalty);
    const Tokens& ends = defaults_.endTokens;
    request_.endTokens =
        optional("eos_token_ids", Tensor::fromIntegers(Int64, {std::ssize(ends)}, ends),
                 {symbol("eos_count", 0)});
    const Term minP = optionalFloat("min_p", defaults_.minP);
    request_.topK = topK;
    request_.topP = topP;
    request_.minP = minP;
    request_.repetitionPenalty = penalty;
    facts_.refuseAny(isNot(penalty > 0), "repetition_penalty must be above 0");
    facts_.refuseAny(isNot((minP >= 0) & (minP <= 1)), "min_p must lie between 0 and 1");
    declareStopSequences();

    const Term own = optionalColumn("row_temperatures", Float32, -1, batch);
    const Term given = choose(own < 0, temperature, own);
    facts_.refuseAny(given.apply(Function::IsNan) | topP.apply(Function::IsNan),
                     "a temperature or top_p is NaN");
    const Term isFiltered = (topK > 0) | (topP < 1) | (minP > 0);
    request_.temperatures = choose(given < 0, isFiltered.as(Float32), given);
    request_.seeds = optionalColumn("row_seeds", Int64, -1, batch);
    const Term limits = optionalColumn("row_max_new_tokens", Int64, kMaxExtent, batch);
    facts_.refuseAny(limits < 0, "row_max_new_tokens is negative for {} of the rows");
    request_.rowLimits = atMost(limits, most);
    facts_.add(reduceAll({b_, request_.rowLimits}, Reduction::Max),
               [this](Dim count) { request_.maxNewTokens = count; });
    declareBeams();
  }

  void declareStopSequences() {
    const Dim length = symbol("stop_length", 1);
    const Term stops = optional("stop_sequences", Tensor::allocate(Int64, {0, 1}),
                                {symbol("stop_count", 0), length});
    const Term tokensSoFar(b_, cumulativeSum(b_, (stops >= 0).as(Int64), 1));
    facts_.refuseAny(anyAlong((stops < 0) & (tokensSoFar > 0), 1) | (lastColumn(stops) < 0),
                     "stop_sequences has {} rows that are empty, or have padding after a token\n"
                     "  pad them on the left, with -1");
    request_.stopSequences = stops;
  }

  void declareBeams() {
    const Term beams = optionalInteger("num_beams", defaults_.beams);
    const Term penalty = optionalFloat("length_penalty", defaults_.lengthPenalty);
    request_.lengthPenalty = penalty;
    // Beyond this, a length to that power isn't a float32.
    facts_.refuseAny(isNot((penalty >= -5) & (penalty <= 5)),
                     "length_penalty must lie between -5 and 5");
    facts_.add(beams, [this](Dim count) {
      b_.require(both(isAtMost(1, count), isAtMost(count, kMostBeams)),
                 text("num_beams is {{}}; it must lie between 1 and {}", kMostBeams), {count});
      request_.beams = decoder_.takesAnyBatch() ? clamp(count, 1, kMostBeams) : 1;
      b_.require(isEqual(count, request_.beams),
                 "beams need a model that takes a batch of any size");
    });
    facts_.refuseAny((beams > 1) & (Term(b_, request_.temperatures) > 0),
                     "beam search doesn't sample\n  give a temperature of 0, or num_beams of 1");
  }

  void declareDecoderPrompt(Dim batch, const SignatureOptions& options) {
    const Tokens& usual = defaults_.decoderPrompt;
    const Shape shape = {symbol("decoder_rows", 1),
                         inputExtent(b_, "prompt", decoder_.sequenceEntry(), options)};
    GraphInput input{"decoder_input_ids"};
    const Range lengths = shape[1].range();
    if (lengths.lower <= std::ssize(usual) && std::ssize(usual) <= lengths.upper) {
      input.defaultValue = Tensor::fromIntegers(Int64, {1, std::ssize(usual)}, usual);
    }
    const Term tokens(b_, b_.addInput(input, {Int64, shape}));
    requireRows(input.name, shape[0], batch);
    request_.tokens = broadcastTo(b_, tokens, {batch, shape[1]});
    request_.mask = broadcastTo(b_, dimScalar(b_, 1), {batch, shape[1]});
    facts_.refuseAny(Term(b_, sliceAxis(b_, tokens, 1, 0, 1)) < 0,
                     "decoder_input_ids starts with a negative number");
    facts_.add(countOf(tokens < 0),
               [this](Dim count) { request_.leavesLanguageOpen = isLess(0, count); });
  }

  /// The prompt's last token is always read, since its logits are needed.
  void compareWithState() {
    const Dim batch = request_.batch();
    const Dim length = symbol("kept_length", 0);
    const Dim rows = symbol("kept_batch", 0);
    const Term kept = optional("kept_tokens", Tensor::allocate(Int64, {0, 0}), {length, rows});
    b_.graph().info.stateCount = 1;
    const Shape compared = {minOf(length, request_.prompt() - 1) * isEqual(rows, batch),
                            minOf(rows, batch)};
    const auto cut = [&](Value matrix) {
      return Term(b_, b_.add(Slice{{0, 0}, {1, 1}, compared}, {matrix}));
    };
    const Term differs =
        anyAlong(isNot(equals(cut(kept), cut(stateOf(b_, request_, request_.tokens)))), 1);
    const Term places = choose(differs, countTo(b_, compared[0]).reshaped({compared[0], 1}),
                               integerOf(b_, compared[0]));
    facts_.add(
        atMost(reduceAll(places, Reduction::Min), integerOf(b_, compared[0])),
        [this](Dim count) { request_.keptPositions = clamp(count, 0, request_.prompt() - 1); });
  }

  Builder& b_;
  const Decoder& decoder_;
  const RequestDefaults& defaults_;
  Facts facts_;
  Request request_;
};

}  // namespace

Request declareRequest(Builder& b, const Decoder& decoder, const Encoder* encoder, bool keepsCache,
                       const RequestDefaults& defaults, const SignatureOptions& options) {
  Declaration declaration(b, decoder, defaults);
  return encoder != nullptr ? declaration.forEncoderDecoder(*encoder, options)
                            : declaration.forDecoder(keepsCache, options);
}

Value stateOf(Builder& b, const Request& request, Value text) {
  // No index could be this.
  const Value padding = dimScalar(b, -kMaxExtent);
  const Value mask =
      pad(b, request.mask, dimScalar(b, 1), {0, 0}, {0, text.dim(1) - request.prompt()});
  return transpose(b, where(b, cast(b, mask, Bool), text, padding), {1, 0});
}

Dim inputExtent(Builder& b, const std::string& name, const ShapeEntry& declared,
                const SignatureOptions& options) {
  if (const auto* extent = std::get_if<int64_t>(&declared)) return *extent;
  Range range{1, kMaxExtent};
  for (const std::string& known : {name, std::get<std::string>(declared)}) {
    const auto given = options.dims.find(known);
    if (given == options.dims.end()) continue;
    range = {std::max<int64_t>(given->second.min, 1), given->second.max};
    if (range.lower > range.upper || range.upper > kMaxExtent) {
      fail("--dim {}: {}..{} is not a range within [1, 2^40]", known, range.lower, range.upper);
    }
  }
  return range.lower == range.upper ? Dim(range.lower) : b.graph().dims()->symbol(name, range);
}

}  // namespace rlx::compiler
