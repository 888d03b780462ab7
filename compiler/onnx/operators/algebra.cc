#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable algebraOperators() {
  return {};
}

}  // namespace rlx::compiler
