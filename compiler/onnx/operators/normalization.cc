#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable normalizationOperators() {
  return {};
}

}  // namespace rlx::compiler
