#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable indexingOperators() {
  return {};
}

}  // namespace rlx::compiler
