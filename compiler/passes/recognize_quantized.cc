#include "compiler/passes/recognize_quantized.h"

namespace rlx::compiler {

Graph recognizeQuantized(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

}  // namespace rlx::compiler
