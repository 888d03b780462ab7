#include "compiler/passes/fuse_epilogues.h"

namespace rlx::compiler {

Graph fuseEpilogues(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

}  // namespace rlx::compiler
