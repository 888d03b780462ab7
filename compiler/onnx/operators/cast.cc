#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable castOperators() {
  return {};
}

}  // namespace rlx::compiler
