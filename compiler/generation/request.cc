#include "compiler/generation/request.h"

#include <limits>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/random.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// The model's own random nodes are numbered from 0. Prefill and the loop share this stream.
constexpr RandomStream kStream{.number = std::numeric_limits<int32_t>::max()};

/// An axis of `input_ids`, which --dim knows by `name` or by the model's name for it.
Dim promptAxis(Builder& b, const std::string& name, const ShapeEntry& declared,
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

Value optionalScalar(Builder& b, std::string name, ElementType element, double fallback) {
  return b.addInput({std::move(name), Tensor::fromDoubles(element, {}, std::span(&fallback, 1))},
                    {element, {}});
}

/// It has dimensions of its own, since its default, a single 1, can't have those of the prompt.
Value declareMask(Builder& b, const Shape& prompt) {
  DimContext& dims = *b.graph().dims();
  const Dim rows = dims.symbol("mask_rows", {1, kMaxExtent});
  const Dim columns = dims.symbol("mask_columns", {1, kMaxExtent});
  const Value given =
      b.addInput({"attention_mask", Tensor::fromIntegers(Int64, {1, 1}, Extents{1})},
                 {Int64, {rows, columns}});
  b.require(either(isEqual(rows + columns, 2),
                   both(isEqual(rows, prompt[0]), isEqual(columns, prompt[1]))),
            "attention_mask is [{}, {}], but input_ids is [{}, {}]",
            {rows, columns, prompt[0], prompt[1]});
  return broadcastTo(b, cast(b, given, Bool), prompt);
}

Value lastColumn(Builder& b, Value matrix) {
  return sliceAxis(b, matrix, 1, matrix.dim(1) - 1, 1);
}

/// A negative temperature, the default, is greedy unless top_k or top_p asks for sampling.
Value effectiveTemperature(Builder& b, const Request& request) {
  const Value isFiltered = applyFunction(
      b, Function::Or,
      {less(b, dimScalar(b, 0), request.topK), less(b, request.topP, scalar(b, 1, Float32))});
  return where(b, less(b, request.temperature, scalar(b, 0, Float32)), cast(b, isFiltered, Float32),
               request.temperature);
}

/// Reads at once all that the host must know of the inputs' values.
void readValues(Builder& b, Value maxNewTokens, Value mask, Request& request) {
  Values facts = {maxNewTokens, countFalse(b, lastColumn(b, mask)), countFalse(b, mask),
                  countFalse(b, less(b, scalar(b, 0, Float32), request.repetitionPenalty))};
  for (Value& fact : facts) fact = withRank(b, fact, 1);
  const Shape known = readDims(b, concat(b, facts, 0));
  b.require(isAtMost(0, known[0]), "max_new_tokens is {}; it must not be negative", {known[0]});
  b.require(isEqual(known[1], 0),
            "attention_mask ends with 0 in {} of its rows\n  pad the prompts on the left",
            {known[1]});
  b.require(isEqual(known[3], 0), "repetition_penalty must be above 0");
  request.maxNewTokens = known[0];
  request.padding = known[2];
}

}  // namespace

Value countFalse(Builder& b, Value flags) {
  const Value misses = cast(b, applyFunction(b, Function::Not, {flags}), Int64);
  return reshape(b, reduce(b, reshape(b, misses, {misses.count()}), Reduction::Sum, {0}), {});
}

Request declareRequest(Builder& b, const Decoder& decoder, const SignatureOptions& options) {
  const Shape shape = {promptAxis(b, "batch", decoder.batchEntry(), options),
                       promptAxis(b, "prompt", decoder.sequenceEntry(), options)};
  const Value tokens = b.addInput({"input_ids"}, {Int64, shape});
  const Value maxNewTokens = b.addInput({"max_new_tokens"}, {Int64, {}});
  const Value mask = declareMask(b, shape);
  Request request{.temperature = optionalScalar(b, "temperature", Float32, -1),
                  .topK = optionalScalar(b, "top_k", Int64, 0),
                  .topP = optionalScalar(b, "top_p", Float32, 1),
                  .repetitionPenalty = optionalScalar(b, "repetition_penalty", Float32, 1)};
  request.endTokens = b.addInput({"eos_token_ids", Tensor::allocate(Int64, {0})},
                                 {Int64, {b.graph().dims()->symbol("eos_count")}});
  readValues(b, maxNewTokens, mask, request);
  request.temperature = effectiveTemperature(b, request);
  request.tokens = where(b, mask, tokens, lastColumn(b, tokens));
  request.mask = cast(b, mask, Int64);
  return request;
}

Value markTokens(Builder& b, Value flags, Value tokens) {
  const Value marks = broadcastTo(b, scalar(b, 1, Bool), tokens.shape());
  return scatterElements(b, flags, tokens, marks, 1, ScatterMode::Replace);
}

Value drawTokens(Builder& b, const Request& request, Value logits, Value hasOccurred) {
  const Value penalized = where(b, less(b, logits, scalar(b, 0, Float32)),
                                multiply(b, logits, request.repetitionPenalty),
                                divide(b, logits, request.repetitionPenalty));
  const Value scores = where(b, hasOccurred, penalized, logits);
  return b.add(Sample{kStream}, {scores, request.temperature, request.topK, request.topP});
}

Value areEndTokens(Builder& b, const Request& request, Value tokens) {
  const Value matches = cast(b, equal(b, tokens, request.endTokens), Int64);
  return cast(b, reduce(b, matches, Reduction::Sum, {1}), Bool);
}

}  // namespace rlx::compiler
