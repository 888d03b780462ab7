#include "compiler/generation/folder/decoding.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

/// No plan is longer.
constexpr int64_t kUnlimitedTokens = int64_t{1} << 24;
/// What `transformers` has where no one chose a value. Older versions wrote it into the file.
constexpr int64_t kUnchosenMaxLength = 20;
constexpr int64_t kUnchosenTopK = 50;

struct UnsupportedSetting {
  std::string_view key;
  std::string_view idleValue;  ///< As JSON.
  bool onlyActsOnSampling = false;
};

constexpr std::array kUnsupported = std::to_array<UnsupportedSetting>({
    {"constraints", "[]"},
    {"diversity_penalty", "0"},
    {"dola_layers", "null"},
    {"encoder_no_repeat_ngram_size", "0"},
    {"encoder_repetition_penalty", "1"},
    {"epsilon_cutoff", "0", true},
    {"eta_cutoff", "0", true},
    {"exponential_decay_length_penalty", "null"},
    {"force_words_ids", "[]"},
    {"guidance_scale", "1"},
    {"max_time", "null"},
    {"no_speech_threshold", "null"},
    {"num_beam_groups", "1"},
    {"num_return_sequences", "1"},
    {"penalty_alpha", "0"},
    {"random_seed", "-1", true},
    {"remove_invalid_values", "false"},
    {"return_timestamps", "false"},
    {"sequence_bias", "[]"},
    {"stop_strings", "[]"},
    {"token_healing", "false"},
    {"top_h", "null", true},
    {"typical_p", "1", true},
    {"watermarking_config", "null"},
});

double numberIn(const Configuration& configuration, std::string_view key, double fallback,
                double least, double most = std::numeric_limits<float>::max()) {
  const double value = configuration.number(key).value_or(fallback);
  if (value < least) configuration.refuse(key, text("must be at least {}, not {}", least, value));
  if (value > most) configuration.refuse(key, text("must be at most {}, not {}", most, value));
  return value;
}

void readSampling(const Configuration& configuration, RequestDefaults& defaults) {
  if (defaults.beams > 1) refuseSetting(configuration, "do_sample", " with \"num_beams\" above 1");
  defaults.temperature = numberIn(configuration, "temperature", 1, 0);
  defaults.topK =
      configuration.integer("top_k").value_or(configuration.isNull("top_k") ? 0 : kUnchosenTopK);
  defaults.topP = numberIn(configuration, "top_p", 1, 0, 1);
  defaults.minP = numberIn(configuration, "min_p", 0, 0, 1);
}

BeamStop beamStopOf(const Configuration& configuration) {
  const auto is = [&](std::string_view json) {
    return !configuration.differsFrom("early_stopping", json);
  };
  if (is("false")) return BeamStop::WhenUnlikelyToImprove;
  if (is("true")) return BeamStop::AtOnce;
  if (is("\"never\"")) return BeamStop::WhenUnableToImprove;
  configuration.refuse("early_stopping", "must be true, false or \"never\"");
}

/// A bad word of one token is a suppressed token, unless it ends the text. But `transformers` lets
/// a bad word be forced, and not a suppressed token.
void suppressBadWords(const Configuration& configuration, TokenRules& rules) {
  constexpr std::string_view kKey = "bad_words_ids";
  const Tokens endTokens = configuration.tokens("eos_token_id");
  const std::set<int64_t> ends(endTokens.begin(), endTokens.end());
  std::set<int64_t> forced(rules.forcedLast.begin(), rules.forcedLast.end());
  if (rules.forcedFirst) forced.insert(*rules.forcedFirst);
  for (const Configuration::Row& word : configuration.rows(kKey)) {
    if (word.size() != 1 || !word.front()) {
      refuseSetting(configuration, kKey, " with words of other than one token");
    }
    const int64_t token = *word.front();
    if (ends.contains(token)) continue;
    if (forced.contains(token)) refuseSetting(configuration, kKey, " with a token that is forced");
    rules.suppressed.push_back(token);
  }
}

}  // namespace

void refuseSetting(const Configuration& configuration, std::string_view key,
                   std::string_view circumstance) {
  configuration.refuse(key, text("changes the tokens, and --generate doesn't support it{}\n"
                                 "  to generate without it, remove it from that file",
                                 circumstance));
}

void refuseUnsupported(const Configuration& configuration) {
  const bool samples = configuration.flag("do_sample");
  for (const auto& [key, idleValue, onlyActsOnSampling] : kUnsupported) {
    if ((samples || !onlyActsOnSampling) && configuration.differsFrom(key, idleValue)) {
      refuseSetting(configuration, key);
    }
  }
}

RequestDefaults defaultsOf(const Configuration& configuration) {
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  RequestDefaults defaults;
  const std::optional<int64_t> newTokens = configuration.integer("max_new_tokens");
  const std::optional<int64_t> total = configuration.integer("max_length", 1);
  defaults.maxNewTokens = std::min(newTokens.value_or(kUnlimitedTokens), kUnlimitedTokens);
  if (!newTokens && total && total != kUnchosenMaxLength) {
    defaults.totalLength = std::min(*total, kUnlimitedTokens);
  }
  defaults.endTokens = configuration.tokens("eos_token_id");
  defaults.repetitionPenalty = numberIn(configuration, "repetition_penalty", 1, 0);
  if (defaults.repetitionPenalty == 0) {
    configuration.refuse("repetition_penalty", "must be above 0; 1 turns it off");
  }
  defaults.beams = configuration.integer("num_beams", 1).value_or(1);
  defaults.lengthPenalty = numberIn(configuration, "length_penalty", 1, kLowest);
  if (configuration.flag("do_sample")) readSampling(configuration, defaults);
  return defaults;
}

TokenRules rulesOf(const Configuration& configuration) {
  const auto length = [&](std::string_view key) {
    return std::min(configuration.integer(key).value_or(0), kUnlimitedTokens);
  };
  TokenRules rules;
  rules.suppressed = configuration.tokens("suppress_tokens");
  rules.suppressedFirst = configuration.tokens("begin_suppress_tokens");
  rules.forcedFirst = configuration.integer("forced_bos_token_id");
  // The first BART models said it so.
  if (!rules.forcedFirst && configuration.flag("force_bos_token_to_be_generated")) {
    rules.forcedFirst = configuration.integer("bos_token_id");
  }
  rules.forcedLast = configuration.tokens("forced_eos_token_id");
  suppressBadWords(configuration, rules);
  rules.minNewTokens = length("min_new_tokens");
  if (!configuration.has("min_new_tokens")) rules.minLength = length("min_length");
  rules.noRepeatNgramSize = length("no_repeat_ngram_size");
  rules.renormalizes = configuration.flag("renormalize_logits");
  rules.beamStop = beamStopOf(configuration);
  return rules;
}

}  // namespace rlx::compiler
