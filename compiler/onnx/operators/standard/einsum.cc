#include "compiler/compose/einsum.h"

#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Value importEinsum(const OnnxNode& node, Builder& b) {
  return einsum(b, node.word("equation"), node.inputs());
}

}  // namespace

OperatorTable einsumOperators() {
  return {{kOnnxDomain, "Einsum", importEinsum}};
}

}  // namespace rlx::compiler
