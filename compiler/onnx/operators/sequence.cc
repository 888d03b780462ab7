#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable sequenceOperators() {
  return {};
}

}  // namespace rlx::compiler
