#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable samplingGridOperators() {
  return {};
}

}  // namespace rlx::compiler
