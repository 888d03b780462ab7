#include "compiler/passes/split_reductions.h"

namespace rlx::compiler {

Graph splitReductions(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

}  // namespace rlx::compiler
