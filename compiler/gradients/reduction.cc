// Gradients of reductions, running reductions, softmax and norms.
#include "compiler/ir/ops/reduction.h"

#include "compiler/error.h"
#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {
namespace {

/// What Reduce passes to its operand, at any shape that broadcasts to it.
Value reducedGradient(Step& step, const Reduce& op) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  const Value gradient = step.gradient();
  const auto count = [&](Value flags) {
    return reduce(b, cast(b, flags, x.element()), Reduction::Sum, op.reducedAxes);
  };
  switch (op.reduction) {
    case Reduction::Sum: return gradient;
    case Reduction::Mean:
      return divide(b, gradient,
                    dimScalar(b, product(permute(x.shape(), op.reducedAxes)), x.element()));
    case Reduction::Product: {
      const Value nonZero = reduce(b, withoutZeros(b, x), Reduction::Product, op.reducedAxes);
      return multiply(b, gradient, productOfOthers(b, x, nonZero, count(isZero(b, x))));
    }
    case Reduction::Max:
    case Reduction::Min: {
      const Value isExtreme = equal(b, x, step.result());
      return onlyWhere(b, isExtreme, divide(b, gradient, count(isExtreme)));
    }
    case Reduction::SumOfSquares:
      // The root in a Euclidean norm of zeros passes back an infinity.
      return unlessZero(b, x, multiply(b, x, add(b, gradient, gradient)));
    case Reduction::SumOfAbsolutes:
      return multiply(b, gradient, applyFunction(b, Function::Sign, {x}));
  }
  fail("internal error: an unknown reduction");
}

/// For each position, the sum of x over the results that it takes part in.
Value sumOverLater(Builder& b, const Cumulative& op, Value x) {
  return b.add(Cumulative{Reduction::Sum, op.axis, op.exclusive, !op.reverse}, {x});
}

/// Up to the first 0, a factor can be divided out. That 0 gets the products as they would be
/// without it, and it hides every later factor.
Value runningProductGradient(Step& step, const Cumulative& op) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  const Value zeros = b.add(Cumulative{Reduction::Sum, op.axis, false, op.reverse},
                            {cast(b, isZero(b, x), ElementType::Int64)});
  const Value isFirstZero =
      applyFunction(b, Function::And, {isZero(b, x), equal(b, zeros, dimScalar(b, 1))});
  const Value skipping = b.add(op, {where(b, isFirstZero, scalarLike(b, 1, x), x)});
  const auto weighted = [&](Value products) {
    return sumOverLater(b, op, multiply(b, step.gradient(), products));
  };
  const Value beforeZero = divide(b, weighted(step.result()), x);
  return where(b, isZero(b, zeros), beforeZero, onlyWhere(b, isFirstZero, weighted(skipping)));
}

/// Each result's gradient goes to the latest element that equals it.
void reverseRunningMax(Step& step, const Cumulative& op) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  const Dim extent = x.dim(op.axis);
  const auto inRunningOrder = [&](Value positions) {
    return op.reverse ? subtract(b, dimScalar(b, extent - 1), positions) : positions;
  };
  Shape alongAxis(x.rank(), 1);
  alongAxis[op.axis] = extent;
  const Value turns = inRunningOrder(reshape(b, iota(b, extent), alongAxis));
  const Value greatest = b.add(Cumulative{Reduction::Max, op.axis, false, op.reverse}, {x});
  const Value latest = b.add(op, {onlyWhere(b, equal(b, x, greatest), turns)});
  // The first result of an exclusive run comes from no element.
  const Value updates = op.exclusive ? unlessZero(b, turns, step.gradient()) : step.gradient();
  const Value positions = inRunningOrder(maximum(b, latest, dimScalar(b, 0)));
  step.setSum(0, scatterElements(b, step.sum(0), positions, updates, op.axis, ScatterMode::Add));
}

/// No probability is divided by, so a cross-entropy's gradient stays finite for any logits.
Value softmaxGradient(Step& step, const Softmax& op) {
  Builder& b = step.builder();
  const Value y = step.result();
  const Value gradient = step.gradient();
  const auto total = [&](Value terms) { return reduce(b, terms, Reduction::Sum, {op.axis}); };
  if (op.logarithm) {
    const Value probabilities = applyFunction(b, Function::Exp, {y});
    return subtract(b, gradient, multiply(b, probabilities, total(gradient)));
  }
  // A row that is wholly masked is NaN, and attention then replaces it and passes back zeros.
  const Value weighted = unlessZero(b, gradient, multiply(b, gradient, y));
  const Value sum = total(weighted);
  return subtract(b, weighted, unlessZero(b, sum, multiply(b, y, sum)));
}

}  // namespace

void reversePrimitive(Step& step, const Reduce& op) {
  step.pass(0,
            broadcastTo(step.builder(), reducedGradient(step, op), step.node().operand(0).shape()));
}

void reversePrimitive(Step& step, const Cumulative& op) {
  if (op.reduction == Reduction::Max) {
    reverseRunningMax(step, op);
  } else if (op.reduction == Reduction::Product) {
    step.pass(0, runningProductGradient(step, op));
  } else {
    step.pass(0, sumOverLater(step.builder(), op, step.gradient()));
  }
}

void reversePrimitive(Step& step, const Softmax& op) {
  step.pass(0, softmaxGradient(step, op));
}

void reversePrimitive(Step& step, const Norm& op) {
  Builder& b = step.builder();
  const auto mean = [&](Value rows) { return reduce(b, rows, Reduction::Mean, {-1}); };
  const auto centered = [&](Value rows) {
    return op.subtractsMean ? subtract(b, rows, mean(rows)) : rows;
  };
  const auto sumOfRows = [&](Value rows) {
    return reduce(b, rows, Reduction::Sum, axisRange(0, rows.rank() - 1));
  };
  const Value x = centered(step.operand(0));
  const Value variance = add(b, mean(multiply(b, x, x)), scalarLike(b, op.epsilon, x));
  const Value root = applyFunction(b, Function::Sqrt, {variance});
  const Value inverseRoot = divide(b, scalarLike(b, 1, x), root);
  const Value normalized = multiply(b, x, inverseRoot);
  Value gradient = step.gradient();
  if (step.needs(2)) step.pass(2, sumOfRows(gradient));
  if (step.needs(1)) step.pass(1, sumOfRows(multiply(b, gradient, normalized)));
  if (!step.needs(0)) return;
  if (const Value scale = step.operand(1)) gradient = multiply(b, gradient, scale);
  const Value radial = multiply(b, normalized, mean(multiply(b, gradient, normalized)));
  step.pass(0, multiply(b, subtract(b, centered(gradient), radial), inverseRoot));
}

}  // namespace rlx::compiler::gradients
