#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable activationOperators() {
  return {};
}

}  // namespace rlx::compiler
