#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable reductionOperators() {
  return {};
}

}  // namespace rlx::compiler
