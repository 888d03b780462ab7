#include "compiler/compile.h"

#include "compiler/lower/lower.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/pipeline.h"

namespace rlx::compiler {

PlanImage compile(const std::filesystem::path& model, const CompileOptions& options) {
  const Reporter& reporter = options.reporter;
  if (reporter.step) reporter.step("import");
  const Graph graph = runPasses(importModel(model, options.import, reporter), options);
  if (reporter.finalIr) reporter.finalIr(print(graph));
  if (reporter.step) reporter.step("lower");
  return lower(graph, options);
}

}  // namespace rlx::compiler
