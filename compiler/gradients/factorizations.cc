// Gradients of the factorizations. In the formulas, a name that ends in Bar is a gradient.
#include <limits>

#include "compiler/compose/matrices.h"
#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {
namespace {

// A matrix that has no gradient gives infinities or NaN, as a division by zero does elsewhere.
constexpr TriangularSolve kLower{.isTolerant = true};
constexpr TriangularSolve kUnitLower{.unitDiagonal = true};
constexpr TriangularSolve kUpper{.lower = false, .isTolerant = true};
constexpr TriangularSolve kUnitUpper{.lower = false, .unitDiagonal = true};

Dim rowsOf(Value x) {
  return x.dim(-2);
}

Dim columnsOf(Value x) {
  return x.dim(-1);
}

Dim stepsOf(Value x) {
  return minOf(rowsOf(x), columnsOf(x));
}

Term resultOf(const Step& step, size_t index) {
  return {step.builder(), step.result(index)};
}

Term gradientOf(const Step& step, size_t index) {
  return {step.builder(), step.gradient(index)};
}

/// x inverse(u'), for the upper triangle of u.
Term overTransposedUpper(Term x, Term u) {
  return transposed(solved(u, transposed(x), kUpper));
}

/// Equal values leave their vectors free, and a loss that is well defined ignores that freedom.
Term quotientOrZero(Term x, Term divisor) {
  return {x.builder(), unlessZero(x.builder(), divisor, x / divisor)};
}

/// x - x'
Term skewOf(Term x) {
  return x - transposed(x);
}

/// Only the lower triangle of a symmetric matrix is read, so that gets both halves.
Term foldedDown(Term x) {
  return lowerPart(x) + lowerPart(transposed(x), -1);
}

/// With p the lower triangle of l' lBar, its diagonal halved, a symmetric change of the matrix has
/// the gradient inverse(l') p inverse(l).
Term reverseCholesky(Term l, Term lBar) {
  const Term inner = times(transposed(l), lBar);
  const Term half = solvedTransposed(l, (lowerPart(inner) + lowerPart(inner, -1)) / 2, kLower);
  return foldedDown(solvedTransposed(l, transposed(half), kLower));
}

/// Of l u, given the packed factors. What lies beside or below the leading square is a triangular
/// solve with one of that square's factors.
Term reverseElimination(Term packed, Term packedBar) {
  const Dim rows = rowsOf(packed);
  const Dim columns = columnsOf(packed);
  const Dim steps = stepsOf(packed);
  const auto squareOf = [&](Term x) { return columnRange(rowRange(x, 0, steps), 0, steps); };
  const Term square = squareOf(packed);
  Term squareBar = squareOf(packedBar);
  Term restBar = packed.like(0);
  if (columns != steps) {
    const auto besideOf = [&](Term x) {
      return columnRange(rowRange(x, 0, steps), steps, columns - steps);
    };
    const Term besideBar = solvedTransposed(square, besideOf(packedBar), kUnitLower);
    squareBar = squareBar - lowerPart(times(besideBar, transposed(besideOf(packed))), -1);
    restBar = placed(besideBar, 0, steps, rows, columns);
  }
  if (rows != steps) {
    const auto belowOf = [&](Term x) {
      return rowRange(columnRange(x, 0, steps), steps, rows - steps);
    };
    const Term belowBar = overTransposedUpper(belowOf(packedBar), square);
    squareBar = squareBar - upperPart(times(transposed(belowOf(packed)), belowBar));
    restBar = restBar + placed(belowBar, steps, 0, rows, columns);
  }
  const Term l = lowerPart(square, -1) + identityLike(square);
  const Term inner =
      choose(diagonalNumbers(square) < 0, times(transposed(l), lowerPart(squareBar, -1)),
             times(upperPart(squareBar), transposed(upperPart(square))));
  const Term leading = overTransposedUpper(solvedTransposed(square, inner, kUnitLower), square);
  return placed(leading, 0, 0, rows, columns) + restBar;
}

/// Row i goes back to row sources[i].
Term unpermuted(Term x, Value sources) {
  Builder& b = x.builder();
  return {
      b, scatterTuples(b, filledLike(b, 0, x), asColumn({b, sources}), x, ScatterMode::Replace, 1)};
}

/// The cofactors: the determinant times inverse(a'). A singular matrix has them too, and they
/// change by no more than rounding when a pivot of 0 is made that large.
Term reverseDeterminant(Term a, Term determinantBar) {
  Builder& b = a.builder();
  const Values factors = factorize(b, a, {.factorization = Factorization::Lu, .isTolerant = true});
  const Term exact(b, factors[0]);
  const bool isDouble = a.element() == ElementType::Float64;
  const auto smallPivot = [&](auto limits) {
    const Term largest(b, reduce(b, exact.apply(Function::Abs), Reduction::Max, {1, 2}));
    return atLeast(largest * limits.epsilon(), limits.min());
  };
  const Term small = isDouble ? smallPivot(std::numeric_limits<double>())
                              : smallPivot(std::numeric_limits<float>());
  const Term packed = choose(equals(diagonalNumbers(a), 0) & equals(exact, 0), small, exact);
  const Term pivots = diagonalOf(packed);
  const Term stays = equals(positions(b, rowsOf(a), ElementType::Int64), factors[2]);
  const Term determinant(b, reduce(b, choose(stays, pivots, -pivots), Reduction::Product, {1}));
  const Term scaled = identityLike(a) * asColumn(determinant * asColumn(determinantBar));
  return unpermuted(solvedTransposed(packed, solvedTransposed(packed, scaled, kUpper), kUnitLower),
                    factors[1]);
}

/// Of the thin form. The columns of a wide matrix beyond the square are q times those of r.
Term reverseThinQr(Term q, Term r, Term qBar, Term rBar) {
  const Dim steps = columnsOf(q);
  const Dim extra = columnsOf(r) - steps;
  const Term extraBar = times(q, columnRange(rBar, steps, extra));
  if (extra != Dim(0)) {
    const Term extraColumns = times(q, columnRange(r, steps, extra));
    qBar = qBar + times(extraColumns, transposed(columnRange(rBar, steps, extra)));
  }
  const Term square = columnRange(r, 0, steps);
  const Term inner = times(square, transposed(upperPart(columnRange(rBar, 0, steps)))) -
                     times(transposed(qBar), q);
  const Term mirrored = choose(diagonalNumbers(inner) <= 0, inner, transposed(inner));
  const Term leading = overTransposedUpper(qBar + times(q, mirrored), square);
  if (extra == Dim(0)) return leading;
  return placed(leading, 0, 0, rowsOf(q), columnsOf(r)) +
         placed(extraBar, 0, steps, rowsOf(q), columnsOf(r));
}

/// The results of Reflectors, or their gradients.
struct Reflections {
  Term packed;
  Term taus;

  Term vectors() const {
    const Term leading = columnRange(packed, 0, stepsOf(packed));
    return lowerPart(leading, -1) + identityLike(leading);
  }
  Term r() const { return upperPart(rowRange(packed, 0, stepsOf(packed))); }
  Term thinBasis() const {
    return {packed.builder(), reflectorProduct(packed.builder(), packed, taus, false)};
  }
};

/// q is the identity less v x, where (1 + diag(taus) above(v' v)) x = diag(taus) v'.
Reflections reverseProduct(const Reflections& given, Term qBar) {
  const Term v = given.vectors();
  const Term taus = asColumn(given.taus);
  const Term top = transposed(rowRange(v, 0, columnsOf(qBar)));
  const Term gram = upperPart(times(transposed(v), v), 1);
  const Term x = solved(taus * gram, taus * top, kUnitUpper);
  const Term rightBar = -solvedTransposed(taus * gram, times(transposed(v), qBar), kUnitUpper);
  const Term systemBar = -upperPart(times(rightBar, transposed(x)), 1);
  const Term gramBar = taus * systemBar;
  const Term vBar = times(v, gramBar + transposed(gramBar)) - times(qBar, transposed(x)) +
                    placed(transposed(taus * rightBar), 0, 0, rowsOf(v), columnsOf(v));
  return {placed(lowerPart(vBar, -1), 0, 0, rowsOf(v), columnsOf(given.packed)),
          sumAlong(rightBar * top, -1) + sumAlong(systemBar * gram, -1)};
}

/// Passes the gradients of v and the taus on to the thin q. The identity less q is v u, an LU
/// factorization whose pivots are the taus. A tau of 0 is a reflection that was left out.
Term reverseToBasis(const Reflections& given, Term q, const Reflections& bars) {
  Builder& b = q.builder();
  const Dim steps = columnsOf(q);
  const Term v = given.vectors();
  const Term u = solved(rowRange(v, 0, steps), rowRange(identityLike(q) - q, 0, steps), kUnitLower);
  const Term numbers = diagonalNumbers(v);
  const auto packedOf = [&](Term below, Value diagonal, Value above) {
    return choose(numbers < 0, below, choose(equals(numbers, 0), asRow({b, diagonal}), above));
  };
  return -reverseElimination(
      packedOf(v, withoutZeros(b, given.taus), placed(u, 0, 0, rowsOf(v), steps)),
      packedOf(columnRange(bars.packed, 0, steps), unlessZero(b, given.taus, bars.taus),
               v.like(0)));
}

/// Of the matrix that has these reflections, for q and r of either form. Only the columns that
/// complete a tall q depend on the reflections themselves.
Term reverseQr(const Reflections& given, Term q, Term r, Term qBar, Term rBar) {
  const Dim steps = stepsOf(given.packed);
  const Dim extra = columnsOf(q) - steps;
  const Term thin = columnRange(q, 0, steps);
  Term thinBar = columnRange(qBar, 0, steps);
  if (extra != Dim(0)) {
    const Term extraBar =
        placed(columnRange(qBar, steps, extra), 0, steps, rowsOf(q), columnsOf(q));
    thinBar = thinBar + reverseToBasis(given, thin, reverseProduct(given, extraBar));
  }
  return reverseThinQr(thin, rowRange(r, 0, steps), thinBar, rowRange(rBar, 0, steps));
}

void reverseReflectorProduct(Step& step) {
  Builder& b = step.builder();
  const Reflections given{{b, step.operand(0)}, {b, step.operand(1)}};
  // QR is smooth at a triangular matrix, where its reflections are not, so they are passed over.
  const Node* source = step.node().operand(0).producer();
  const auto* made = producedBy<Factorize>(step.node().operand(0));
  if (made != nullptr && made->factorization == Factorization::Reflectors &&
      source->results[1] == step.node().operand(1) && source->parent == step.node().parent) {
    const Term r = given.r();
    return step.passOn(
        source->operand(0),
        reverseQr(given, resultOf(step, 0), r, gradientOf(step, 0), {b, filledLike(b, 0, r)}));
  }
  const Reflections bars = reverseProduct(given, gradientOf(step, 0));
  if (step.needs(0)) step.pass(0, bars.packed);
  if (step.needs(1)) step.pass(1, bars.taus);
}

Term reverseReflectors(const Step& step) {
  const Reflections given{resultOf(step, 0), resultOf(step, 1)};
  const Reflections bars{gradientOf(step, 0), gradientOf(step, 1)};
  const Term q = given.thinBasis();
  return reverseThinQr(q, given.r(), reverseToBasis(given, q, bars), bars.r());
}

/// Element [i, j] is values[j] - values[i].
Term gapsOf(Term values) {
  return asRow(values) - asColumn(values);
}

Term reverseEigen(const Step& step, const Values& results) {
  const Term values(step.builder(), results[0]);
  const Term v(step.builder(), results[1]);
  Term left = v * asRow(gradientOf(step, 0));
  if (step.hasGradient(1)) {
    const Term turn = skewOf(times(transposed(v), gradientOf(step, 1)));
    left = left + times(v, quotientOrZero(turn, gapsOf(values) * 2));
  }
  return foldedDown(times(left, transposed(v)));
}

/// The gradient of the first `steps` singular vectors of one side, as columns.
struct SideBar {
  /// Vectors that complete a basis are taken not to turn among themselves: nothing fixes them.
  SideBar(Term basis, Term basisBar, Dim steps)
      : vectors(columnRange(basis, 0, steps)), bar(columnRange(basisBar, 0, steps)) {
    const Dim extra = columnsOf(basis) - steps;
    if (extra == Dim(0)) return;
    const Term pull = times(transposed(columnRange(basisBar, steps, extra)), vectors);
    bar = bar - times(columnRange(basis, steps, extra), pull);
  }

  Term within() const { return times(transposed(vectors), bar); }
  /// What leaves the vectors' span, over the values.
  Term outside(Term values) const {
    if (rowsOf(vectors) == columnsOf(vectors)) return vectors.like(0);
    return quotientOrZero(bar - times(vectors, within()), asRow(values));
  }

  Term vectors;
  Term bar;
};

Term reverseSvd(const Step& step, const Values& results) {
  Builder& b = step.builder();
  const Term values(b, results[0]);
  const Dim steps = results[0].dim(-1);
  const Term u = columnRange({b, results[1]}, 0, steps);
  const Term vt = rowRange({b, results[2]}, 0, steps);
  const Term byValues = u * asRow(gradientOf(step, 0));
  if (!step.hasGradient(1) && !step.hasGradient(2)) return times(byValues, vt);
  const SideBar left({b, results[1]}, gradientOf(step, 1), steps);
  const SideBar right(transposed({b, results[2]}), transposed(gradientOf(step, 2)), steps);
  const Term leftTurn = skewOf(left.within());
  const Term rightTurn = skewOf(right.within());
  const Term inner = quotientOrZero(leftTurn + rightTurn, gapsOf(values) * 2) +
                     quotientOrZero(leftTurn - rightTurn, (asRow(values) + asColumn(values)) * 2);
  const Term most = times(byValues + times(u, inner) + left.outside(values), vt);
  if (rowsOf(vt) == columnsOf(vt)) return most;
  return most + times(u, transposed(right.outside(values)));
}

/// inverse(adjoint(v)) diag(valuesBar) adjoint(v), as a real system with a row and a column for
/// each part of a complex number.
Term reverseComplexEigen(const Step& step) {
  if (step.hasGradient(1)) failWithoutRule("the vectors of a matrix that isn't symmetric");
  Builder& b = step.builder();
  const Dim batch = step.result().dim(0);
  const Dim size = step.result().dim(1);
  const auto part = [&](Value pairs, Dim first) {
    const Value all = reshape(b, pairs, {batch, size, floorDivide(columnsOf(pairs), 2), 2});
    return Term(b, squeeze(b, sliceAxis(b, all, 3, first, 1), 3));
  };
  const Term real = transposed(part(step.result(1), 0));
  const Term imaginary = -transposed(part(step.result(1), 1));
  const Term realBar = part(step.gradient(), 0);
  const Term imaginaryBar = part(step.gradient(), 1);
  const Value system =
      concat(b, {concat(b, {real, -imaginary}, 2), concat(b, {imaginary, real}, 2)}, 1);
  const Value rightSides = concat(
      b, {realBar * real - imaginaryBar * imaginary, realBar * imaginary + imaginaryBar * real}, 1);
  const Values lu = factorize(b, system, {.factorization = Factorization::Lu, .isTolerant = true});
  const Term packed(b, lu[0]);
  const Value permuted = gatherTuples(b, rightSides, asColumn({b, lu[1]}), 1);
  const Term x = solved(packed, solved(packed, permuted, kUnitLower), kUpper);
  return Term(b, moveAxis(b, x.reshaped({batch, 2, size, size}), 1, 3))
      .reshaped({batch, size, 2 * size});
}

}  // namespace

void reversePrimitive(Step& step, const Factorize& op) {
  Builder& b = step.builder();
  const Term a(b, step.operand(0));
  // The builder finds the node itself again, unless that left the vectors out.
  const auto withVectors = [&] {
    return factorize(b, a, {op.factorization, op.isFull, false, op.isTolerant});
  };
  switch (op.factorization) {
    case Factorization::Cholesky:
      return step.pass(0, reverseCholesky(resultOf(step, 0), gradientOf(step, 0)));
    case Factorization::Qr: {
      const Values made = factorize(b, a, {Factorization::Reflectors});
      return step.pass(0, reverseQr({{b, made[0]}, {b, made[1]}}, resultOf(step, 0),
                                    resultOf(step, 1), gradientOf(step, 0), gradientOf(step, 1)));
    }
    case Factorization::Lu:
      return step.pass(0, unpermuted(reverseElimination(resultOf(step, 0), gradientOf(step, 0)),
                                     step.result(1)));
    case Factorization::SymmetricEigen: return step.pass(0, reverseEigen(step, withVectors()));
    case Factorization::Determinant:
      return step.pass(0, reverseDeterminant(a, gradientOf(step, 0)));
    case Factorization::Reflectors: return step.pass(0, reverseReflectors(step));
    case Factorization::ReflectorProduct: return reverseReflectorProduct(step);
    case Factorization::Svd: return step.pass(0, reverseSvd(step, withVectors()));
    case Factorization::Eigen: return step.pass(0, reverseComplexEigen(step));
    case Factorization::Schur: failWithoutRule("the Schur form");
  }
}

}  // namespace rlx::compiler::gradients
