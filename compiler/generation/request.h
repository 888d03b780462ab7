// The inputs of a generating plan, and what they ask of each token.
#pragma once

#include "compiler/generation/decoder.h"

namespace rlx::compiler {

struct Request {
  /// int64 [batch, prompt]. Padding is replaced by the row's last token, so that it is valid and
  /// attracts no penalty of its own.
  Value tokens;
  Value mask;  ///< int64 [batch, prompt], of 0 and 1.
  Dim maxNewTokens;
  Dim padding;  ///< How many zeros the mask has.
  Value temperature;
  Value topK;
  Value topP;
  Value repetitionPenalty;
  Value endTokens;
};

/// Adds the plan's inputs, and the checks of their values.
Request declareRequest(Builder& b, const Decoder& decoder, const SignatureOptions& options);

/// Sets the flags of int64 [batch, count] among bool [batch, vocabulary].
Value markTokens(Builder& b, Value flags, Value tokens);

/// Draws int64 [batch, 1] from float32 [batch, vocabulary]. `hasOccurred` flags the row's tokens so
/// far.
Value drawTokens(Builder& b, const Request& request, Value logits, Value hasOccurred);

/// Which of int64 [batch, 1] end their row, as bools.
Value areEndTokens(Builder& b, const Request& request, Value tokens);

/// How many of the bools are false, as an int64 scalar.
Value countFalse(Builder& b, Value flags);

}  // namespace rlx::compiler
