#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable convolutionOperators() {
  return {};
}

}  // namespace rlx::compiler
