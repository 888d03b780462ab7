#include <cmath>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Value importMatMul(const OnnxNode& node, Builder& b) {
  return matMul(b, node.input(0), node.input(1));
}

Value importGemm(const OnnxNode& node, Builder& b) {
  const auto matrix = [&](size_t index, std::string_view transposes) {
    const Value x = node.input(index);
    const bool takesAnyRank = index == 0 && node.opset() >= 29 && x.rank() > 0;
    if (x.rank() != 2 && !takesAnyRank)
      fail("input {} is {}, not a matrix", index, x.type().text());
    return widened(b, node.flag(transposes) && x.rank() > 1 ? moveAxis(b, x, -1, -2) : x);
  };
  const auto scaled = [&](Value x, double factor) {
    if (factor == 1) return x;
    if (isFloat(x.element())) return multiply(b, x, scalarLike(b, factor, x));
    const bool isWhole = factor == std::trunc(factor);
    const Value number = isWhole ? x : cast(b, x, ElementType::Float64);
    return cast(b, multiply(b, number, scalarLike(b, factor, number)), x.element());
  };
  Value y = scaled(matMul(b, matrix(0, "transA"), matrix(1, "transB")), node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  if (node.hasInput(2) && beta != 0) {
    y = add(b, y, broadcastTo(b, scaled(widened(b, node.input(2)), beta), y.shape()));
  }
  return cast(b, y, node.input(0).element());
}

}  // namespace

OperatorTable matmulOperators() {
  return {{kOnnxDomain, "Gemm", importGemm}, {kOnnxDomain, "MatMul", importMatMul}};
}

}  // namespace rlx::compiler
