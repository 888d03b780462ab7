#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable orderingOperators() {
  return {};
}

}  // namespace rlx::compiler
