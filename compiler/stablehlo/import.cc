#include "compiler/stablehlo/import.h"

#include <span>

#include "compiler/lower/evaluate.h"
#include "compiler/stablehlo/reader/module_reader.h"
#include "compiler/stablehlo/registry.h"
#include "compiler/stablehlo/signature.h"
#include "runtime/plan/checksum.h"

namespace rlx::compiler::stablehlo {

Graph importProgram(std::string_view source, const SignatureOptions& options,
                    const GradientOptions& gradient, const Reporter& reporter) {
  const Module module =
      readModule(source, [](std::string_view name) { return findOperation(name) != nullptr; });
  const CallGraph calls(module);
  const EntrySignature signature(calls, options, gradient, reporter.notice);

  Graph graph(evaluate);
  Builder b(graph);
  Importer importer(calls, b);
  Frame frame(calls.entry());
  const Arrays results = importer.importBlock(frame, calls.entry().body, signature.addInputs(b));
  signature.addOutputs(b, frame, results);

  runtime::Checksum checksum;
  checksum.update(std::as_bytes(std::span(source)));
  graph.info.hash = checksum.value();
  return graph;
}

}  // namespace rlx::compiler::stablehlo
