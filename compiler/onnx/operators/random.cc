#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable randomOperators() {
  return {};
}

}  // namespace rlx::compiler
