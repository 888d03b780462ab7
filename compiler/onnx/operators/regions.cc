#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable regionOperators() {
  return {};
}

}  // namespace rlx::compiler
