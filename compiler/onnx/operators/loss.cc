#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable lossOperators() {
  return {};
}

}  // namespace rlx::compiler
