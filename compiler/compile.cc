#include "compiler/compile.h"

#include <utility>

#include "compiler/error.h"
#include "compiler/generation/folder/model_folder.h"
#include "compiler/generation/generation.h"
#include "compiler/gradients/differentiate.h"
#include "compiler/lower/lower.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/pipeline.h"
#include "compiler/stablehlo/import.h"
#include "compiler/stablehlo/program_file.h"

namespace rlx::compiler {
namespace {

Graph importGraph(const std::filesystem::path& model, const CompileOptions& options) {
  const SignatureOptions& signature = options.signature;
  std::error_code unreachable;
  const bool isFolder = options.generate && std::filesystem::is_directory(model, unreachable);
  if (!isFolder && stablehlo::isProgramFile(model)) {
    if (options.generate) fail("--generate takes a decoder in ONNX, not a StableHLO program");
    return stablehlo::importProgram(stablehlo::readProgramFile(model), signature, options.gradient,
                                    options.reporter);
  }
  if (!options.generate) return importModel(model, signature, options.gradient, options.reporter);
  if (!signature.shapes.empty() || !signature.keptInputs.empty() || !signature.state.empty() ||
      !options.gradient.loss.empty()) {
    fail(
        "--generate has inputs of its own\n"
        "  drop --shape, --keep-input, --state and --grad");
  }
  GenerationJob job{{.files = {.decoder = model}}, signature, options.reporter};
  if (isFolder) job = readModelFolder(model, signature, options.reporter);
  job.settings.maxLength = options.maxLength;
  return buildGeneration(job.settings, job.signature, options.target, job.reporter);
}

}  // namespace

PlanImage compile(const std::filesystem::path& model, const CompileOptions& options) {
  const Reporter& reporter = options.reporter;
  if (reporter.step) reporter.step("import");
  Graph graph = importGraph(model, options);
  if (!options.gradient.loss.empty()) {
    if (reporter.step) reporter.step("differentiate");
    graph = differentiate(std::move(graph), options.gradient, options.optimize, reporter);
  }
  graph = runPasses(std::move(graph), options);
  if (options.showsFinalIr && reporter.showIr) reporter.showIr(print(graph));
  if (reporter.step) reporter.step("lower");
  return planOf(graph, options);
}

PlanImage planOf(const Graph& graph, const CompileOptions& options) {
  const Reporter& reporter = options.reporter;
  const bool generatesCode = options.optimize && options.target.generatesCode();
  return lower(graph, {.target = options.target,
                       .runsRecurrences = options.optimize,
                       .winograd = options.optimize && options.winograd,
                       .native = generatesCode ? options.target.native : NativeCoverage::None,
                       .notice = reporter.notice,
                       .showNest = options.showsNests ? reporter.showIr : nullptr,
                       .showLlvm = options.showsLlvm ? reporter.showIr : nullptr});
}

}  // namespace rlx::compiler
