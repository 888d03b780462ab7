// The inputs of a generating plan.
#pragma once

#include "compiler/generation/decoder.h"
#include "compiler/generation/settings.h"

namespace rlx::compiler {

class Encoder;

/// A *column* is [batch, 1].
struct Request {
  /// int64 [batch, prompt], for the decoder. Padding is replaced by the row's last token, so that
  /// it is valid and attracts no penalty of its own.
  Value tokens;
  Value mask;            ///< int64 [batch, prompt], of 0 and 1.
  Value encoderMask;     ///< bool; null unless there is an encoder that takes one.
  Dim maxNewTokens;      ///< Of the row that may have the most.
  Dim takesUsualLength;  ///< Whether `max_new_tokens` is its default.
  Dim padding;           ///< How many zeros the mask has.
  Dim beams;
  Dim leavesLanguageOpen;  ///< Whether a token of the prompt is negative.
  Dim keptPositions;       ///< How many first positions the session's cache has already.

  Value rowLimits;     ///< An int64 column: the most new tokens.
  Value temperatures;  ///< A float32 column, with 0 for greedy.
  Value seeds;         ///< An int64 column, negative for none.
  Value topK;
  Value topP;
  Value minP;
  Value repetitionPenalty;
  Value lengthPenalty;
  Value endTokens;      ///< int64 [n]
  Value stopSequences;  ///< int64 [n, m], padded on the left with negative numbers.

  Dim batch() const { return tokens.dim(0); }
  Dim prompt() const { return tokens.dim(1); }
};

/// Adds the plan's inputs after the encoder's, if there is one, and checks their values. With
/// `keepsCache` the last is the state.
Request declareRequest(Builder& b, const Decoder& decoder, const Encoder* encoder, bool keepsCache,
                       const RequestDefaults& defaults, const SignatureOptions& options);

/// The state that says which tokens a cache holds, from int64 [batch, n] that start with the
/// prompt.
Value stateOf(Builder& b, const Request& request, Value text);

/// An axis of an input, which --dim knows by `name` or by the model's name for it.
Dim inputExtent(Builder& b, const std::string& name, const ShapeEntry& declared,
                const SignatureOptions& options);

}  // namespace rlx::compiler
