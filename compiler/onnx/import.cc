#include "compiler/onnx/import.h"

#include <set>

#include "compiler/error.h"
#include "compiler/lower/evaluate.h"
#include "compiler/onnx/file/contents.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/file/support.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/host_calls.h"
#include "compiler/onnx/graph/signature.h"
#include "compiler/onnx/graph/structures.h"
#include "compiler/signature/input_types.h"

namespace rlx::compiler {
namespace {

void noticeFailingBranches(const Graph& graph, GraphImporter& importer) {
  forEachNode(graph.body(), [&](const Node& node) {
    for (const auto& region : node.regions) {
      if (region->failure.empty()) continue;
      importer.notice(text("{}: a run that enters one of its branches will fail: {}",
                           node.origin->text(), region->failure));
    }
  });
}

/// Gives the graph the model's own inputs and outputs.
void callOnce(const OpenModel& model, const SignatureOptions& options) {
  const Frame frame{model.spec.opsets};
  Scope scope{model.spec.graph.get(), &frame};
  declareInputs(model.importer, model.b, scope, model.schedule, options);
  const Items results = model.importer.importGraph(scope, model.schedule, nullptr);
  for (size_t index = 0; index < results.size(); ++index) {
    addItemOutput(model.b, std::string(model.schedule.outputs[index]), results[index]);
  }
}

Graph importSpec(ModelSpec model, const std::filesystem::path& path, runtime::Checksum& checksum,
                 const SignatureOptions& options, const Reporter& reporter,
                 const ModelCaller& caller) {
  prepareHostCalls(model, options.customCalls);
  const std::vector<std::string> outputs = chooseOutputs(*model.graph, options);
  const Schedule schedule = scheduleOf(*model.graph, outputs);
  const int64_t nodeCount = requireSupport(model, schedule);

  Graph graph(evaluate);
  Builder b(graph);
  ExternalData files(path, checksum, reporter.dataFileRead);
  GraphImporter importer(model, files, b, reporter, nodeCount);
  const OpenModel open{model, schedule, importer, b};
  caller ? caller(open) : callOnce(open, options);
  noticeFailingBranches(graph, importer);
  finishStructures(graph.info, model);
  graph.info.hash = checksum.value();
  return graph;
}

std::vector<std::string> freezableNames(const GraphSpec& graph) {
  std::vector<std::string> names;
  names.reserve(graph.inputs.size());
  for (const DeclaredValue& input : graph.inputs) names.push_back(input.name);
  const std::set<std::string> inputs(names.begin(), names.end());
  for (const auto& [name, tensor] : graph.initializers) {
    if (!inputs.contains(name)) names.push_back(name);
  }
  return names;
}

}  // namespace

Graph importModel(const std::filesystem::path& path, const SignatureOptions& options,
                  const GradientOptions& gradient, const Reporter& reporter,
                  const ModelCaller& caller) {
  runtime::Checksum checksum;
  ModelSpec model = readModelFile(path, checksum);
  reportContents(model, reporter);
  if (!caller)
    describeOutputs(model, options.outputs.empty() ? model.graph->outputs : options.outputs);
  const SignatureOptions exposing = exposeToGradient(
      *model.graph, withoutStrayConstants(options, freezableNames(*model.graph), reporter.notice),
      gradient);
  return importSpec(std::move(model), path, checksum, exposing, reporter, caller);
}

Graph importText(std::string_view onnxText, const SignatureOptions& options) {
  runtime::Checksum checksum;
  checksum.update(std::as_bytes(std::span(onnxText)));
  return importSpec(readModelText(onnxText), {}, checksum, options, {}, {});
}

}  // namespace rlx::compiler
