#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable branchOperators() {
  return {};
}

}  // namespace rlx::compiler
