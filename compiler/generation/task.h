// What the parts of generation share, once the request is known.
#pragma once

#include <functional>
#include <optional>

#include "compiler/generation/request.h"

namespace rlx::compiler {

struct Task {
  Builder& b;
  const Decoder& decoder;
  const TokenRules& rules;
  Request request;  ///< Its row limits leave no text longer than `maxLength`.
  std::optional<Memory> memory;
  int64_t maxLength = 0;
  int64_t vocabulary = 0;
  /// A device's loop must keep its shapes, and gains little from fewer rows or shorter slices.
  bool isOnDevice = false;
  bool wantsLogProbabilities = false;

  /// How many tokens may follow a row's first new one. The decoder reads as many.
  Dim laterTokens() const { return maxOf(request.maxNewTokens - 1, 0); }
  const Memory* memoryIfAny() const { return memory ? &*memory : nullptr; }
};

/// The replies of a batch. Beyond a row's length they hold nothing of meaning.
struct Replies {
  Value text;              ///< int64 [batch, prompt + 1 + laterTokens], with the prompt.
  Value lengths;           ///< An int64 column, without the prompt.
  Value logProbabilities;  ///< float32 [batch, 1 + laterTokens]; null unless they are wanted.
};

/// Makes the carries of the next trip, of which a null one stays null.
using ReadingStep = std::function<Values(Dim past, const Values& carries)>;

struct Reading {
  Dim start;  ///< How many positions the stores hold before the first trip.
  Dim trips;
  /// How many positions a trip reads, given those before it.
  std::function<Dim(Dim past)> count = [](Dim /*past*/) { return Dim(1); };
  bool isConditional = false;  ///< Then the first carry is the condition.
};

/// A loop whose trips have the decoder read on. Gives the last carries.
Values buildReadingLoop(const Task& task, const Reading& reading, const Values& carries,
                        const ReadingStep& step);

/// Has the decoder read one token, int64 [rows, 1], for each of `inputs`. They lack a mask and
/// positions, which come from the rows of the batch in `inputs.sources`.
DecoderOutputs readToken(const Task& task, Dim past, DecoderInputs inputs);

/// The prompts, with room for the replies. That is filled with each row's last token.
Value startTexts(const Task& task);
/// The first `width` along the last axis; on a device, all. Null for null.
Value filledPart(const Task& task, Value x, Dim width);
/// `matrix` with column `place` replaced.
Value withColumn(Builder& b, Value matrix, Dim place, Value column);

/// Shows int64 [batch, 1] to the application. Gives whether it wants more.
Value announce(Builder& b, Value tokens);

}  // namespace rlx::compiler
