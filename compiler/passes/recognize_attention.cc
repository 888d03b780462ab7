#include "compiler/passes/recognize_attention.h"

namespace rlx::compiler {

Graph recognizeAttention(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

}  // namespace rlx::compiler
