#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable einsumOperators() {
  return {};
}

}  // namespace rlx::compiler
