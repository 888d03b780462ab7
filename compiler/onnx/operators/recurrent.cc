#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable recurrentOperators() {
  return {};
}

}  // namespace rlx::compiler
