#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable mlOperators() {
  return {};
}

}  // namespace rlx::compiler
