#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable matmulOperators() {
  return {};
}

}  // namespace rlx::compiler
