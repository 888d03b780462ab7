#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable loopOperators() {
  return {};
}

}  // namespace rlx::compiler
