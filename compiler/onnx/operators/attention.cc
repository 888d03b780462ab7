#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable attentionOperators() {
  return {};
}

}  // namespace rlx::compiler
