#include "compiler/passes/recognize_functions.h"

namespace rlx::compiler {

Graph recognizeFunctions(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

}  // namespace rlx::compiler
