#include "compiler/error.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"
#include "compiler/onnx/term.h"

namespace rlx::compiler {
namespace {

/// One step of Gaussian elimination with partial pivoting, on [batch, n, n] and the product of the
/// pivots so far. The rows before `step` are finished with, and hold nothing of use.
Values eliminate(Builder& b, Value step, Value matrices, Value determinants) {
  const Dim size = matrices.dim(1);
  const Value here = reshape(b, step, {1});
  const Term row = positions(b, size, ElementType::Int64).reshaped({size, 1});
  const Term magnitudes = Term(b, gather(b, matrices, here, 2)).apply(Function::Abs);
  const Term best(b, argMax(b, choose(row >= step, magnitudes, -1), 1));
  const Term pivotRow(b, gatherTuples(b, matrices, best, 1));
  const Term pivot(b, gather(b, pivotRow, here, 2));
  const Term swapped = choose(equals(row, best), {b, gather(b, matrices, here, 1)}, matrices);
  const Term divisor = choose(equals(pivot, 0), pivot.like(1), pivot);
  const Term factors = Term(b, gather(b, swapped, here, 2)) / divisor;
  return {swapped - factors * pivotRow, choose(equals(best, step), pivot, -pivot) * determinants};
}

Value importDet(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() < 2) fail("the input is {}, but needs at least two axes", x.type().text());
  const Dim size = x.dim(-1);
  b.require(isEqual(x.dim(-2), size), "a matrix of {} by {} is not square", {x.dim(-2), size});
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const Term matrices = asReal(b, x).reshaped({product(batch), size, size});
  const Value ones = broadcastTo(b, matrices.like(1), {product(batch), 1, 1});
  if (size == 0) return cast(b, reshape(b, ones, batch), x.element());
  LoopInputs inputs;
  inputs.maxTrips = size;
  inputs.carries = {matrices, ones};
  const Values results =
      buildLoop(b, inputs, [&](Value step, const Values& carries, const Values& /*rows*/) {
        return eliminate(b, step, carries[0], carries[1]);
      });
  return cast(b, reshape(b, results[1], batch), x.element());
}

}  // namespace

OperatorTable determinantOperators() {
  return {{kOnnxDomain, "Det", importDet}};
}

}  // namespace rlx::compiler
