// A folder that Optimum or onnxruntime-genai's builder wrote, or a snapshot of a hub's repository.
#pragma once

#include <filesystem>

#include "compiler/generation/settings.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler {

/// What `buildGeneration` takes.
struct GenerationJob {
  GenerationSettings settings;
  SignatureOptions signature;
  Reporter reporter;
};

/// Finds the graphs and reads the configuration. `reporter` is told of each file as of a model's
/// data, by its location in the folder, and the job's reporter tells it of the graphs' data in the
/// same way. Throws CompileError.
GenerationJob readModelFolder(const std::filesystem::path& folder,
                              const SignatureOptions& signature, const Reporter& reporter);

}  // namespace rlx::compiler
