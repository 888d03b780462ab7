#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable signalOperators() {
  return {};
}

}  // namespace rlx::compiler
