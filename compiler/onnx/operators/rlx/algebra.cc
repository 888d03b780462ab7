#include "compiler/ir/ops/algebra.h"

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

template <Factorization kFactorization>
Values importFactorization(const OnnxNode& node, Builder& b) {
  const bool isFull = kFactorization == Factorization::Qr && node.flag("full_matrices");
  return factorize(b, node.input(0), {kFactorization, isFull});
}

Values importEigh(const OnnxNode& node, Builder& b) {
  const Factorize op{.factorization = Factorization::SymmetricEigen,
                     .isValuesOnly = !node.usesOutput(1)};
  return factorize(b, node.input(0), op);
}

Values importSvd(const OnnxNode& node, Builder& b) {
  const Factorize op{.factorization = Factorization::Svd,
                     .isFull = node.flag("full_matrices"),
                     .isValuesOnly = !node.usesOutput(1) && !node.usesOutput(2)};
  return factorize(b, node.input(0), op);
}

Value importTriangularSolve(const OnnxNode& node, Builder& b) {
  const auto transposedIf = [&](bool condition, Value x) {
    if (x.rank() < 2) fail("expected at least two axes, not {}", x.type().text());
    return condition ? moveAxis(b, x, -1, -2) : x;
  };
  // x a = b is a' x' = b'.
  const bool isOnRight = !node.flag("left_side", true);
  const bool flipsMatrix = node.flag("transpose_a") != isOnRight;
  const TriangularSolve op{node.flag("lower", true) != flipsMatrix, node.flag("unit_diagonal")};
  const Value a = transposedIf(flipsMatrix, node.input(0));
  const Value rightSides = transposedIf(isOnRight, node.input(1));
  return transposedIf(isOnRight, triangularSolve(b, a, rightSides, op));
}

Value importFft(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() < 2 || !isFloat(x.element())) {
    fail("a signal is of floats, with a last axis of 1 (real) or 2 (complex), not {}",
         x.type().text());
  }
  const bool isInverse = node.flag("inverse");
  const std::vector<int> axes = normalizeAxes(node.integers("axes", {-2}), x.rank());
  if (axes.empty()) fail("its attribute \"axes\" is empty");
  Value y = cast(b, x, computeTypeOf(x.element()));
  Dim length = 1;
  for (const int axis : axes) {
    if (axis == x.rank() - 1) fail("the last axis holds real and imaginary parts, not a signal");
    y = moveAxis(b, fourier(b, moveAxis(b, y, axis, -2), {x.dim(axis), isInverse}), -2, axis);
    length = length * x.dim(axis);
  }
  if (isInverse) y = divide(b, y, dimScalar(b, length, y.element()));
  return cast(b, y, x.element());
}

}  // namespace

OperatorTable algebraOperators() {
  return {
      {kRlxDomain, "Cholesky", importFactorization<Factorization::Cholesky>},
      {kRlxDomain, "Eigh", importEigh},
      {kRlxDomain, "FFT", importFft},
      {kRlxDomain, "LU", importFactorization<Factorization::Lu>},
      {kRlxDomain, "QR", importFactorization<Factorization::Qr>},
      {kRlxDomain, "Svd", importSvd},
      {kRlxDomain, "TriangularSolve", importTriangularSolve},
  };
}

}  // namespace rlx::compiler
