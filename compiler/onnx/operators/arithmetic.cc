#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable arithmeticOperators() {
  return {};
}

}  // namespace rlx::compiler
