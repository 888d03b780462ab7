#include "compiler/stablehlo/algebra/complex_matrices.h"

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::stablehlo {
namespace {

template <typename Change>
Complex each(Complex z, const Change& change) {
  Builder& b = z.real.builder();
  return {{b, change(z.real)}, {b, change(z.imaginary)}};
}

Complex realNumber(Term x) {
  return {x, x.like(0)};
}

Dim rowsOf(Complex z) {
  return z.real.value().dim(-2);
}

Dim columnsOf(Complex z) {
  return z.real.value().dim(-1);
}

/// The batch axes of `like`, and then these.
Shape withBatchOf(Value like, const Shape& last) {
  Shape shape(like.shape().begin(), like.shape().end() - 2);
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

Complex identityOf(Complex like, Dim rows, Dim columns) {
  Builder& b = like.real.builder();
  const Term zeros(b, broadcastTo(b, like.real.like(0), withBatchOf(like.real, {rows, columns})));
  return {zeros + identityLike(zeros), zeros};
}

/// Each row of `even`, and then that row of `odd`.
Term interleavedRows(Term even, Term odd) {
  Builder& b = even.builder();
  const Value x = even;
  const int axis = x.rank() - 1;
  const Term both(b, concat(b, {unsqueeze(b, even, axis), unsqueeze(b, odd, axis)}, axis));
  return both.reshaped(withBatchOf(x, {2 * x.dim(-2), x.dim(-1)}));
}

/// The real matrix with a block [[x, -y], [y, x]] for each element x + iy.
Term embedded(Complex z) {
  return transposed(interleavedRows(transposed(interleavedRows(z.real, z.imaginary)),
                                    transposed(interleavedRows(-z.imaginary, z.real))));
}

Term everySecond(Term x, int axis, Dim first, Dim count) {
  return {x.builder(), sliceAxis(x.builder(), x, x.value().rank() + axis, first, count, 2)};
}

Complex fromInterleavedRows(Term x, Dim rows) {
  return {everySecond(x, -2, 0, rows), everySecond(x, -2, minOf(1, rows), rows)};
}

/// A column that numbers the rows.
Term rowNumbers(Complex z) {
  return asColumn(positions(z.real.builder(), rowsOf(z), ElementType::Int64));
}

/// As a matrix of one row (axis -2) or one column (axis -1).
Complex lineAt(Complex z, Term position, int axis) {
  return each(z, [&](Term x) { return gather(x.builder(), x, position.reshaped({1}), axis); });
}

Complex carried(Builder& b, const Values& carries, size_t index) {
  return {{b, carries[2 * index]}, {b, carries[2 * index + 1]}};
}

Values partsOf(const std::vector<Complex>& numbers) {
  Values parts;
  for (const Complex& z : numbers) parts.insert(parts.end(), {z.real, z.imaginary});
  return parts;
}

/// A stack of [1, 1] matrices as vectors.
Term fromStack(Builder& b, Value stack) {
  return {b, moveAxis(b, dropAxes(b, stack, {-2, -1}), 0, -1)};
}

/// H = 1 - tau v adjoint(v), whose adjoint clears a column below its row `head` and makes that
/// real.
struct Reflection {
  Complex v;
  Complex tau;

  static Reflection of(Complex column, Term head) {
    Builder& b = head.builder();
    const Term row = rowNumbers(column);
    const Complex zero = realNumber(column.real.like(0));
    const auto over = [&](Reduction reduction, Term x) {
      return Term(b, reduce(b, x, reduction, {-2}));
    };
    // Scaled, so that no square overflows or vanishes.
    const Complex part = choose(row >= head, column, zero);
    const Term largest = over(Reduction::Max, atLeast(part.real.apply(Function::Abs),
                                                      part.imaginary.apply(Function::Abs)));
    const Term scale = choose(largest > 0, largest, 1);
    const Complex x = each(part, [&](Term y) { return y / scale; });
    const Complex first = lineAt(x, head, -2);
    const Complex tail = choose(row > head, x, zero);
    const Term squares = over(Reduction::SumOfSquares, tail.real) +
                         over(Reduction::SumOfSquares, tail.imaginary) +
                         first.imaginary * first.imaginary;
    const Term isDone = equals(squares, 0);
    const Term length =
        choose(isDone, scale.like(1), squares + first.real * first.real).apply(Function::Sqrt);
    const Term image = choose(first.real < 0, length, -length);
    const Complex v = tail / (first - realNumber(image));
    const Complex tau{(image - first.real) / image, -first.imaginary / image};
    return {choose(equals(row, head), realNumber(scale.like(1)), v), choose(isDone, zero, tau)};
  }

  /// adjoint(H) a
  Complex clear(Complex a) const { return a - conjugate(tau) * v * times(adjoint(v), a); }
  /// a H
  Complex after(Complex a) const { return a - tau * times(a, v) * adjoint(v); }
};

/// Of a square matrix, which reflections from both sides make real and bidiagonal.
ComplexSvd svdOfSquare(Complex a) {
  Builder& b = a.real.builder();
  const Dim size = rowsOf(a);
  const Complex identity = identityOf(a, size, size);
  const LoopInputs inputs{.maxTrips = size, .carries = partsOf({a, identity, identity})};
  const Values ends = buildLoop(b, inputs, [&](Value trip, const Values& carries, const Values&) {
    const Term step(b, trip);
    const Reflection left = Reflection::of(lineAt(carried(b, carries, 0), step, -1), step);
    const Complex half = left.clear(carried(b, carries, 0));
    const Term next = atMost(step + 1, step.likeDim(size - 1));
    Reflection right = Reflection::of(adjoint(lineAt(half, step, -2)), next);
    right.tau = choose(next > step, right.tau, realNumber(a.real.like(0)));
    return partsOf({right.after(half), left.after(carried(b, carries, 1)),
                    right.after(carried(b, carries, 2))});
  });
  // A NaN anywhere reaches these two diagonals.
  const Term bidiagonal = lowerPart(upperPart({b, ends[0]}), 1);
  const Values real =
      factorize(b, bidiagonal, {.factorization = Factorization::Svd, .isTolerant = true});
  return {{b, real[0]},
          each(carried(b, ends, 1), [&](Term x) { return times(x, real[1]); }),
          each(adjoint(carried(b, ends, 2)), [&](Term x) { return times({b, real[2]}, x); })};
}

ComplexSvd svdOfTall(Complex a, bool isFull) {
  const Dim rows = rowsOf(a);
  const Dim size = columnsOf(a);
  if (rows == size) return svdOfSquare(a);
  const ComplexReflections qr = reflectionsOf(a);
  ComplexSvd svd =
      svdOfSquare(each(qr.packed, [&](Term x) { return upperPart(rowRange(x, 0, size)); }));
  svd.u = each(svd.u, [&](Term x) { return placed(x, 0, 0, rows, isFull ? rows : size); });
  const Term row = rowNumbers(a);
  svd.u.real = choose(row < row.likeDim(size), svd.u.real, identityLike(svd.u.real));
  svd.u = reflected(qr, svd.u, false);
  return svd;
}

}  // namespace

Complex conjugate(Complex z) {
  return {z.real, -z.imaginary};
}

Complex transposed(Complex z) {
  return {transposed(z.real), transposed(z.imaginary)};
}

Complex adjoint(Complex z) {
  return conjugate(transposed(z));
}

Complex times(Complex z, Complex w) {
  return {times(z.real, w.real) - times(z.imaginary, w.imaginary),
          times(z.real, w.imaginary) + times(z.imaginary, w.real)};
}

Complex choose(Term condition, Complex whenTrue, Complex whenFalse) {
  return {choose(condition, whenTrue.real, whenFalse.real),
          choose(condition, whenTrue.imaginary, whenFalse.imaginary)};
}

Complex solved(Complex a, Complex rightSides, TriangularSolve op) {
  // The embedding is triangular only if the diagonal is real.
  if (!op.unitDiagonal) {
    const Complex diagonal = each(a, [](Term x) { return asColumn(diagonalOf(x)); });
    a = a / diagonal;
    rightSides = rightSides / diagonal;
  }
  a = each(a, [&](Term x) { return op.lower ? lowerPart(x, -1) : upperPart(x, 1); });
  const Term x = solved(embedded(a), interleavedRows(rightSides.real, rightSides.imaginary),
                        {.lower = op.lower, .unitDiagonal = true});
  return fromInterleavedRows(x, rowsOf(a));
}

Complex choleskyOf(Complex a) {
  Builder& b = a.real.builder();
  const Term real = embedded({a.real, lowerPart(a.imaginary, -1)});
  const Term l(
      b, factorize(b, real, {.factorization = Factorization::Cholesky, .isTolerant = true})[0]);
  const Complex factor = fromInterleavedRows(everySecond(l, -1, 0, columnsOf(a)), rowsOf(a));
  // The diagonal's imaginary parts are rounding errors, unless everything is NaN.
  return {factor.real,
          choose(equals(diagonalNumbers(a.real), 0), factor.real * 0, factor.imaginary)};
}

ComplexLu luOf(Complex a) {
  Builder& b = a.real.builder();
  const int batchAxes = a.real.value().rank() - 2;
  const LoopInputs inputs{.maxTrips = minOf(rowsOf(a), columnsOf(a)), .carries = partsOf({a})};
  const Values ends = buildLoop(b, inputs, [&](Value trip, const Values& carries, const Values&) {
    const Term step(b, trip);
    const Term row = rowNumbers(a);
    const Term column = positions(b, columnsOf(a), ElementType::Int64);
    const Complex candidates = lineAt(carried(b, carries, 0), step, -1);
    const Term sizes =
        candidates.real.apply(Function::Abs) + candidates.imaginary.apply(Function::Abs);
    const Term best(b, b.add(ArgReduce{.axis = batchAxes}, {choose(row >= step, sizes, -1)}));
    const Term sources = choose(equals(row, step), best, choose(equals(row, best), step, row));
    const Complex swapped = each(carried(b, carries, 0),
                                 [&](Term x) { return gatherTuples(b, x, sources, batchAxes); });
    const Complex top = lineAt(swapped, step, -2);
    const Complex pivot = lineAt(top, step, -1);
    const Term isZero = equals(pivot.real, 0) & equals(pivot.imaginary, 0);
    const Complex factors =
        lineAt(swapped, step, -1) / choose(isZero, realNumber(sizes.like(1)), pivot);
    const Complex below = choose(column > step, swapped - factors * top, factors);
    Values next = partsOf({choose((row > step) & (column >= step), below, swapped)});
    next.push_back(best);
    return next;
  });
  return {carried(b, ends, 0), fromStack(b, ends[2])};
}

ComplexReflections reflectionsOf(Complex a) {
  Builder& b = a.real.builder();
  const LoopInputs inputs{.maxTrips = minOf(rowsOf(a), columnsOf(a)), .carries = partsOf({a})};
  const Values ends = buildLoop(b, inputs, [&](Value trip, const Values& carries, const Values&) {
    const Term step(b, trip);
    const Term row = rowNumbers(a);
    const Term column = positions(b, columnsOf(a), ElementType::Int64);
    const Complex old = carried(b, carries, 0);
    const Reflection reflection = Reflection::of(lineAt(old, step, -1), step);
    const Complex cleared = reflection.clear(old);
    const Complex own = choose(row > step, reflection.v, realNumber(cleared.real));
    const Complex changed = choose(column > step, cleared, own);
    return partsOf({choose((row >= step) & (column >= step), changed, old), reflection.tau});
  });
  return {carried(b, ends, 0), {fromStack(b, ends[2]), fromStack(b, ends[3])}};
}

/// q is 1 - v t adjoint(v), where (1 + diag(taus) above(adjoint(v) v)) t = diag(taus). Its adjoint
/// has the reflections in the other order.
Complex reflected(const ComplexReflections& reflections, Complex c, bool isAdjoint) {
  const Dim count = reflections.taus.real.value().dim(-1);
  Complex v =
      each(reflections.packed, [&](Term x) { return lowerPart(columnRange(x, 0, count), -1); });
  v.real = v.real + identityLike(v.real);
  const Complex taus = each(isAdjoint ? conjugate(reflections.taus) : reflections.taus, asColumn);
  return c - times(v, solved(taus * times(adjoint(v), v), taus * times(adjoint(v), c),
                             {.lower = isAdjoint, .unitDiagonal = true}));
}

/// Reflections make the matrix real and tridiagonal.
ComplexEigen eigenOf(Complex a) {
  Builder& b = a.real.builder();
  const Dim size = rowsOf(a);
  const Complex below = each(a, [](Term x) { return lowerPart(x, -1); });
  const Complex whole = Complex{lowerPart(a.real), below.imaginary} + adjoint(below);
  const LoopInputs inputs{.maxTrips = maxOf(size - 1, 0),
                          .carries = partsOf({whole, identityOf(a, size, size)})};
  const Values ends = buildLoop(b, inputs, [&](Value trip, const Values& carries, const Values&) {
    const Term step(b, trip);
    const Complex old = carried(b, carries, 0);
    const Reflection reflection = Reflection::of(lineAt(old, step, -1), step + 1);
    return partsOf(
        {reflection.after(reflection.clear(old)), reflection.after(carried(b, carries, 1))});
  });
  const Values real =
      factorize(b, upperPart({b, ends[0]}, -1),
                {.factorization = Factorization::SymmetricEigen, .isTolerant = true});
  return {{b, real[0]}, each(carried(b, ends, 1), [&](Term x) { return times(x, real[1]); })};
}

ComplexSvd svdOf(Complex a, bool isFull) {
  const Dim shorter = minOf(rowsOf(a), columnsOf(a));
  if (shorter == columnsOf(a)) return svdOfTall(a, isFull);
  if (shorter != rowsOf(a)) {
    fail("of a complex matrix, it must be known whether it has more rows or more columns");
  }
  const ComplexSvd svd = svdOfTall(adjoint(a), isFull);
  return {svd.values, adjoint(svd.vh), adjoint(svd.u)};
}

}  // namespace rlx::compiler::stablehlo
