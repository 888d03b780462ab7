#include "compiler/onnx/import.h"

#include <algorithm>
#include <deque>
#include <iterator>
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

/// One graph, and the models that are imported into it.
class Assembly {
 public:
  explicit Assembly(const Reporter& reporter) : reporter_(reporter) {}

  runtime::Checksum& checksum() { return checksum_; }

  OpenModel open(ModelSpec spec, const std::filesystem::path& path,
                 const SignatureOptions& options) {
    prepareHostCalls(spec, options.customCalls);
    Part& part = parts_.emplace_back(std::move(spec), options, path, *this);
    return {part.spec, part.schedule, part.importer, b_};
  }

  Graph finish() {
    noticeFailingBranches(graph_, parts_.front().importer);
    finishStructures(graph_.info, parts_.front().spec);
    graph_.info.hash = checksum_.value();
    return std::move(graph_);
  }

 private:
  struct Part {
    Part(ModelSpec model, const SignatureOptions& options, const std::filesystem::path& path,
         Assembly& owner)
        : spec(std::move(model)),
          outputs(chooseOutputs(*spec.graph, options)),
          schedule(scheduleOf(*spec.graph, outputs)),
          files(path, owner.checksum_, owner.reporter_.dataFileRead),
          importer(spec, files, owner.b_, owner.reporter_, requireSupport(spec, schedule)) {}

    ModelSpec spec;
    std::vector<std::string> outputs;
    Schedule schedule;
    ExternalData files;
    GraphImporter importer;
  };

  const Reporter& reporter_;
  runtime::Checksum checksum_;
  Graph graph_{evaluate};
  Builder b_{graph_};
  std::deque<Part> parts_;
};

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
                  const GradientOptions& gradient, const Reporter& reporter) {
  Assembly assembly(reporter);
  ModelSpec model = readModelFile(path, assembly.checksum());
  reportContents(model, reporter);
  describeOutputs(model, options.outputs.empty() ? model.graph->outputs : options.outputs);
  const SignatureOptions exposing = exposeToGradient(
      *model.graph, withoutStrayConstants(options, freezableNames(*model.graph), reporter.notice),
      gradient);
  callOnce(assembly.open(std::move(model), path, exposing), exposing);
  return assembly.finish();
}

Graph importModels(std::span<const std::filesystem::path> paths, const SignatureOptions& options,
                   const Reporter& reporter, const ModelCaller& caller) {
  Assembly assembly(reporter);
  std::vector<OpenModel> models;
  std::vector<std::string> names;
  for (const std::filesystem::path& path : paths) {
    try {
      ModelSpec model = readModelFile(path, assembly.checksum());
      reportContents(model, reporter);
      std::ranges::copy(freezableNames(*model.graph), std::back_inserter(names));
      models.push_back(assembly.open(std::move(model), path, {.customCalls = options.customCalls}));
    } catch (const CompileError& error) {
      if (paths.size() == 1) throw;
      fail("{}: {}", path.filename().string(), error.what());
    }
  }
  withoutStrayConstants(options, names, reporter.notice);
  caller(models);
  return assembly.finish();
}

Graph importText(std::string_view onnxText, const SignatureOptions& options) {
  const Reporter silent;
  Assembly assembly(silent);
  assembly.checksum().update(std::as_bytes(std::span(onnxText)));
  callOnce(assembly.open(readModelText(onnxText), {}, options), options);
  return assembly.finish();
}

}  // namespace rlx::compiler
