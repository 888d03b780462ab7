#include "compiler/passes/fold_scale_and_shift.h"

namespace rlx::compiler {

Graph foldScaleAndShift(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

}  // namespace rlx::compiler
