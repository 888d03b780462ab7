#include "compiler/passes/merge_projections.h"

namespace rlx::compiler {

Graph mergeProjections(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

}  // namespace rlx::compiler
