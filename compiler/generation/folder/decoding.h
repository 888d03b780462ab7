// What a configuration says of how tokens are chosen, by the names that `transformers` gives it.
// onnxruntime-genai uses the same.
#pragma once

#include "compiler/generation/folder/configuration.h"
#include "compiler/generation/settings.h"

namespace rlx::compiler {

/// All but the decoder's prompt.
RequestDefaults defaultsOf(const Configuration& configuration);

/// All but Whisper's languages.
TokenRules rulesOf(const Configuration& configuration);

/// Throws CompileError for a setting that would change the tokens and that no plan follows.
void refuseUnsupported(const Configuration& configuration);

[[noreturn]] void refuseSetting(const Configuration& configuration, std::string_view key,
                                std::string_view circumstance = {});

}  // namespace rlx::compiler
