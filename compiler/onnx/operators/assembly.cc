#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable assemblyOperators() {
  return {};
}

}  // namespace rlx::compiler
