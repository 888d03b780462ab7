#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable optionalOperators() {
  return {};
}

}  // namespace rlx::compiler
