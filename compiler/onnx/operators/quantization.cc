#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable quantizationOperators() {
  return {};
}

}  // namespace rlx::compiler
