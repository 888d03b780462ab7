#pragma once

#include "compiler/generation/folder/configuration.h"
#include "compiler/generation/settings.h"

namespace rlx::compiler {

/// Adds the language, the task and "no timestamps" to a decoder's prompt of the start token, as
/// `transformers` does. A language that the configuration leaves open is detected. `model` is
/// config.json.
void completeWhisperPrompt(const Configuration& generation, const Configuration& model,
                           GenerationSettings& settings);

}  // namespace rlx::compiler
