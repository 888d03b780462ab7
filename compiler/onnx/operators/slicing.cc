#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable slicingOperators() {
  return {};
}

}  // namespace rlx::compiler
