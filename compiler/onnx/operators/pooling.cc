#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable poolingOperators() {
  return {};
}

}  // namespace rlx::compiler
