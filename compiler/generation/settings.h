// What --generate knows of a model beyond its graphs. A lone file has the values given here.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace rlx::compiler {

using Tokens = std::vector<int64_t>;

struct ModelFiles {
  /// Reads a prompt, and later tokens too unless there is a `laterDecoder`.
  std::filesystem::path decoder;
  std::filesystem::path laterDecoder;  ///< Optimum's decoder_with_past_model, or empty.
  std::filesystem::path encoder;       ///< Empty for a decoder-only model.
};

/// When a beam search that has as many ended texts as beams stops, as `early_stopping` says in
/// `transformers`.
enum class BeamStop : uint8_t { WhenUnlikelyToImprove, AtOnce, WhenUnableToImprove };

/// What the plan's optional inputs are when a run doesn't give them.
struct RequestDefaults {
  std::optional<int64_t> maxNewTokens;  ///< Without one the input is required.
  /// Of the decoder's prompt and what follows it. It holds only where a run gives no
  /// `max_new_tokens`.
  std::optional<int64_t> totalLength;
  Tokens endTokens;
  /// Below 0: 1 if a filter is set, and otherwise greedy.
  double temperature = -1;
  int64_t topK = 0;
  double topP = 1;
  double minP = 0;
  double repetitionPenalty = 1;
  int64_t beams = 1;
  double lengthPenalty = 1;
  /// An encoder-decoder's prompt to its decoder. A negative entry after the first stands for the
  /// likeliest of `TokenRules::languages`.
  Tokens decoderPrompt;
};

/// Compiled into the plan. Each is the logits processor of the same name in `transformers`.
struct TokenRules {
  Tokens suppressed;
  Tokens suppressedFirst;              ///< Only for the first token after the prompt.
  std::optional<int64_t> forcedFirst;  ///< What follows a prompt of one token.
  Tokens forcedLast;                   ///< One of these is the last token that the length allows.
  int64_t minLength = 0;               ///< No end token comes before this many, with the prompt.
  int64_t minNewTokens = 0;            ///< The same without the prompt.
  int64_t noRepeatNgramSize = 0;
  bool renormalizes = false;  ///< Beam search takes the log-softmax again, after these rules.
  Tokens languages;
  BeamStop beamStop = BeamStop::WhenUnlikelyToImprove;
};

struct GenerationSettings {
  ModelFiles files;
  /// Of the decoder's prompt and what follows it. 0: as many as the model has positions.
  int64_t maxLength = 0;
  RequestDefaults defaults;
  TokenRules rules;
};

}  // namespace rlx::compiler
