#include "compiler/compile.h"

#include <utility>

#include "compiler/generation/generation.h"
#include "compiler/gradients/differentiate.h"
#include "compiler/lower/lower.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/pipeline.h"

namespace rlx::compiler {

PlanImage compile(const std::filesystem::path& model, const CompileOptions& options) {
  const Reporter& reporter = options.reporter;
  if (reporter.step) reporter.step("import");
  Graph graph = options.generate ? buildGeneration(model, options)
                                 : importModel(model, options.import, options.gradient, reporter);
  if (!options.gradient.loss.empty()) {
    if (reporter.step) reporter.step("differentiate");
    graph = differentiate(std::move(graph), options);
  }
  graph = runPasses(std::move(graph), options);
  if (reporter.finalIr) reporter.finalIr(print(graph));
  if (reporter.step) reporter.step("lower");
  return lower(graph, options);
}

}  // namespace rlx::compiler
