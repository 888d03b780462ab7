#include "compiler/passes/pipeline.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/device/passes.h"
#include "compiler/passes/fusion/passes.h"
#include "compiler/passes/loops/passes.h"
#include "compiler/passes/patterns/passes.h"
#include "compiler/passes/quantized/passes.h"
#include "compiler/passes/simplify/passes.h"
#include "compiler/passes/tabular/passes.h"
#include "compiler/signature/keep_state.h"
#include "compiler/weights/store_weights.h"

namespace rlx::compiler {
namespace {

struct Pass : PassEntry {
  std::function<Graph(Graph)> run;
};

std::vector<Pass> pipelineFor(const CompileOptions& options) {
  std::vector<Pass> passes;
  const auto adder = [&passes](bool isRequired) {
    return [&passes, isRequired](std::string_view name, auto* pass, const auto&... arguments) {
      passes.push_back({{name, isRequired}, [pass, &arguments...](Graph graph) {
                          return pass(std::move(graph), arguments...);
                        }});
    };
  };
  // These keep references to their arguments, which must therefore be parts of `options`.
  const auto add = adder(false);
  const auto require = adder(true);
  const Target& target = options.target;
  const Notice& notice = options.reporter.notice;

  if (target.isCpu()) require("keep float32", keepFloat32);
  if (target.isCuda()) require("round each node", roundEachNode);
  add("merge trees", mergeTrees);
  if (target.isCpu()) add("keep sparse", keepSparse);
  add("recognize functions", recognizeFunctions);
  add("drop whole gathers", dropWholeGathers);
  add("recognize attention", recognizeAttention, target);
  require("read caches", readCaches, target);
  add("cancel transposes", cancelTransposes);
  add("prune loops", pruneLoops);
  add("count loops", countLoops);
  add("simplify indices", simplifyIndices);
  add("hoist invariants", hoistInvariants);
  add("recover scans", recoverScans);
  add("unroll loops", unrollLoops, options.unrollTrips);
  if (target.isCpu()) add("defer products", deferProducts);
  if (target.isCpu()) add("defer functions", deferFunctions);
  add("batch loop steps", batchLoopSteps);
  if (target.isCuda()) require("expand dynamic slices", expandDynamicSlices);
  add("sink transposes", sinkTransposes, target);
  if (target.isCpu()) add("delay dequantization", delayDequantization);
  if (target.isCpu()) add("recognize quantized", recognizeQuantized);
  add("merge projections", mergeProjections);
  if (target.isCuda()) require("expand outer products", expandOuterProducts);
  add("double capacity", doubleCapacity);
  add("append in place", appendInPlace, target);
  if (target.isCuda() && target.cuda.scanPlacement != ScanPlacement::Host) {
    add("fix loop shapes", fixLoopShapes, options.generate, notice);
  }
  if (target.isCpu()) add("spell out stencils", spellOutStencils);
  require("split reductions", splitReductions);
  add("fuse epilogues", fuseEpilogues);
  if (target.isCpu()) add("fuse quantization", fuseQuantization);
  require("expand quantization", expandQuantization);
  if (target.isCuda()) add("order masks", orderMasks);
  if (target.isCuda()) add("narrow products", narrowProducts, target);
  add("fuse elementwise", fuseElementwise);
  if (target.isCpu()) add("fuse epilogue programs", fuseEpiloguePrograms);
  if (target.isCuda()) require("adapt to the device", adaptToDevice, target);
  require("store weights", storeWeights, options.weights, target, options.optimize, notice);
  if (target.isCpu() && target.kernels == KernelProvider::Native) {
    add("chain convolutions", chainConvolutions);
  }
  if (target.generatesCode()) add("form groups", formGroups, target.native);
  return passes;
}

bool isListed(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void inspectAfter(std::string_view step, const Graph& graph, const CompileOptions& options) {
  if (options.reporter.showIr && isListed(options.showsIrAfter, step)) {
    options.reporter.showIr(text("# after {}\n{}", step, print(graph)));
  }
  try {
    if (options.verifyEachPass) verify(graph);
  } catch (const CompileError& error) {
    fail("internal error after \"{}\": {}", step, error.what());
  }
}

}  // namespace

std::vector<PassEntry> passList(const CompileOptions& options) {
  const std::vector<Pass> passes = pipelineFor(options);
  return {passes.begin(), passes.end()};
}

Graph runPasses(Graph graph, const CompileOptions& options) {
  keepState(graph, options.signature);
  removeDeadCode(graph);
  if (options.target.isCuda()) refuseStringsOnDevice(graph);
  inspectAfter("import", graph, options);
  for (const Pass& pass : pipelineFor(options)) {
    if (pass.isRequired || (options.optimize && !isListed(options.skippedPasses, pass.name))) {
      if (options.reporter.step) options.reporter.step(pass.name);
      graph = pass.run(std::move(graph));
    }
    inspectAfter(pass.name, graph, options);
  }
  return graph;
}

}  // namespace rlx::compiler
