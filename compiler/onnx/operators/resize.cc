#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable resizeOperators() {
  return {};
}

}  // namespace rlx::compiler
