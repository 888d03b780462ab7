#include "compiler/passes/pipeline.h"

#include <array>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/device/adapt_to_device.h"
#include "compiler/passes/device/fix_loop_shapes.h"
#include "compiler/passes/fusion/fuse_elementwise.h"
#include "compiler/passes/fusion/fuse_epilogues.h"
#include "compiler/passes/loops/append_in_place.h"
#include "compiler/passes/loops/batch_loop_steps.h"
#include "compiler/passes/loops/double_capacity.h"
#include "compiler/passes/loops/hoist_invariants.h"
#include "compiler/passes/loops/prune_loops.h"
#include "compiler/passes/loops/unroll_loops.h"
#include "compiler/passes/patterns/merge_projections.h"
#include "compiler/passes/patterns/recognize_attention.h"
#include "compiler/passes/patterns/recognize_functions.h"
#include "compiler/passes/quantized/delay_dequantization.h"
#include "compiler/passes/quantized/expand_quantization.h"
#include "compiler/passes/quantized/fuse_quantization.h"
#include "compiler/passes/quantized/recognize_quantized.h"
#include "compiler/passes/simplify/cancel_transposes.h"
#include "compiler/passes/simplify/sink_transposes.h"
#include "compiler/passes/simplify/split_reductions.h"
#include "compiler/passes/simplify/whole_gather.h"
#include "compiler/signature/keep_state.h"
#include "compiler/weights/store_weights.h"

namespace rlx::compiler {
namespace {

struct Pass {
  std::string_view name;
  Graph (*run)(Graph graph, const CompileOptions& options);
  bool isRequired = false;
};

constexpr std::array kPasses = {
    Pass{"recognize functions", recognizeFunctions},
    Pass{"drop whole gathers", dropWholeGathers},
    Pass{"recognize attention", recognizeAttention},
    Pass{"cancel transposes", cancelTransposes},
    Pass{"prune loops", pruneLoops},
    Pass{"hoist invariants", hoistInvariants},
    Pass{"unroll loops", unrollLoops},
    Pass{"batch loop steps", batchLoopSteps},
    Pass{"sink transposes", sinkTransposes},
    Pass{"delay dequantization", delayDequantization},
    Pass{"recognize quantized", recognizeQuantized},
    Pass{"merge projections", mergeProjections},
    Pass{"expand outer products", expandOuterProducts, true},
    Pass{"double capacity", doubleCapacity},
    Pass{"append in place", appendInPlace},
    Pass{"fix loop shapes", fixLoopShapes},
    Pass{"split reductions", splitReductions, true},
    Pass{"fuse epilogues", fuseEpilogues},
    Pass{"fuse quantization", fuseQuantization},
    Pass{"expand quantization", expandQuantization, true},
    Pass{"fuse elementwise", fuseElementwise},
    Pass{"fuse epilogue programs", fuseEpiloguePrograms},
    Pass{"adapt to the device", adaptToDevice, true},
    Pass{"store weights", storeWeights, true},
};

void verifyAfter(std::string_view step, const Graph& graph) {
  try {
    verify(graph);
  } catch (const CompileError& error) {
    fail("internal error after \"{}\": {}", step, error.what());
  }
}

}  // namespace

Graph runPasses(Graph graph, const CompileOptions& options) {
  keepState(graph, options.import);
  removeDeadCode(graph);
  if (options.verifyEachPass) verifyAfter("import", graph);
  for (const Pass& pass : kPasses) {
    if (!pass.isRequired && !options.optimize) continue;
    if (options.reporter.step) options.reporter.step(pass.name);
    graph = pass.run(std::move(graph), options);
    if (options.verifyEachPass) verifyAfter(pass.name, graph);
  }
  return graph;
}

}  // namespace rlx::compiler
