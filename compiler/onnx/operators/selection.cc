#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable selectionOperators() {
  return {};
}

}  // namespace rlx::compiler
