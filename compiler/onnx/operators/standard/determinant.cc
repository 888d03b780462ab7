#include "compiler/ir/ops/algebra.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Value importDet(const OnnxNode& node, Builder& b) {
  return factorize(b, node.input(0), {Factorization::Determinant}).front();
}

}  // namespace

OperatorTable determinantOperators() {
  return {{kOnnxDomain, "Det", importDet}};
}

}  // namespace rlx::compiler
