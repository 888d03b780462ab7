#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable microsoftOperators() {
  return {};
}

}  // namespace rlx::compiler
