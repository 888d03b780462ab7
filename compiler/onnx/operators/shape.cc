#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable shapeOperators() {
  return {};
}

}  // namespace rlx::compiler
