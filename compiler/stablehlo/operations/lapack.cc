// Cholesky and triangular solves, and the LAPACK routines that JAX calls on a CPU. A bad matrix
// gives NaN, or an `info` that isn't 0, and never fails the run.
#include <algorithm>
#include <utility>

#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/algebra/complex_matrices.h"
#include "compiler/stablehlo/algebra/tridiagonal_solve.h"
#include "compiler/stablehlo/importer.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

using enum Factorization;

Complex complexOf(Builder& b, const Array& x) {
  if (!x.isComplex()) fail("its operands must be all real or all complex");
  return {{b, x.real}, {b, x.imaginary}};
}

Array arrayOf(Complex z) {
  return {z.real, z.imaginary};
}

const Array& floatOperand(const Call& call, size_t index, int leastRank) {
  const Array& x = call.operand(index);
  if (x.rank() < leastRank || !isFloat(x.element())) {
    fail("operand {} must be of floats, with at least {} axes, not {}", index, leastRank,
         x.real.type().text());
  }
  return x;
}

const Array& squareOperand(const Call& call, Builder& b) {
  const Array& a = floatOperand(call, 0, 2);
  b.require(isEqual(a.dim(-2), a.dim(-1)), "a matrix of {} by {} is not square",
            {a.dim(-2), a.dim(-1)});
  return a;
}

/// One of LAPACK's options, each of which is a letter.
char letterOf(const Call& call, std::string_view name, std::string_view allowed) {
  const int64_t code = call.integer(name);
  if (std::ranges::find(allowed, code) == allowed.end()) {
    fail("its option \"{}\" must be the code of one of the letters {}, not {}", name, allowed,
         code);
  }
  return static_cast<char>(code);
}

Array transposedIf(Builder& b, bool condition, const Array& x) {
  return condition ? eachPart(x, [&](Value part) { return moveAxis(b, part, -1, -2); }) : x;
}

Array conjugateIf(Builder& b, bool condition, const Array& x) {
  return condition && x.isComplex() ? arrayOf(conjugate(complexOf(b, x))) : x;
}

Array adjointIf(Builder& b, bool condition, const Array& x) {
  return conjugateIf(b, condition, transposedIf(b, condition, x));
}

Values tolerantly(Builder& b, Value a, Factorize op) {
  op.isTolerant = true;
  return factorize(b, a, op);
}

/// LAPACK's `info`: the position, from 1, of the first flag that is set along the last axis, or 0.
/// The maximum lets the builder fold JAX's test that it isn't negative.
Value firstOf(Term flags) {
  Builder& b = flags.builder();
  const Term numbers = positions(b, flags.value().dim(-1), ElementType::Int32) + 1;
  const Term none = numbers.like(identityOf(Reduction::Min, ElementType::Int32));
  const Term first(
      b, dropAxes(b, reduce(b, choose(flags, numbers, none), Reduction::Min, {-1}), {-1}));
  return atLeast(choose(first < none, first, 0), 0);
}

/// The `info` of a factorization that gives these values, which are all NaN if it failed.
Value failureOf(Term values) {
  return firstOf(columnRange(values, 0, minOf(values.value().dim(-1), 1)).apply(Function::IsNan));
}

bool uses(const Block& block, Slot slot) {
  const auto has = [&](const Slots& slots) {
    return std::ranges::find(slots, slot) != slots.end();
  };
  return has(block.results) || std::ranges::any_of(block.operations, [&](const Operation& user) {
           return has(user.operands) || std::ranges::any_of(user.regions, [&](const Block& inner) {
                    return uses(inner, slot);
                  });
         });
}

/// For a result that LAPACK leaves unwritten.
Array zerosLike(Builder& b, const Array& like, Dim rows, Dim columns) {
  Shape shape(like.shape().begin(), like.shape().end() - 2);
  shape.insert(shape.end(), {rows, columns});
  return eachPart(like, [&](Value part) { return broadcastTo(b, scalarLike(b, 0, part), shape); });
}

struct SolveOptions {
  bool isLeft;
  bool isLower;
  bool hasUnitDiagonal;
  bool transposes;
  bool conjugates;
};

/// x a = b is a' x' = b'.
Array solve(const Call& call, Builder& b, const SolveOptions& options) {
  const bool flips = options.transposes == options.isLeft;
  const Array a =
      conjugateIf(b, options.conjugates, transposedIf(b, flips, squareOperand(call, b)));
  const Array rightSides = transposedIf(b, !options.isLeft, floatOperand(call, 1, 2));
  const TriangularSolve op{options.isLower != flips, options.hasUnitDiagonal, true};
  const Array x = a.isComplex() || rightSides.isComplex()
                      ? arrayOf(solved(complexOf(b, a), complexOf(b, rightSides), op))
                      : triangularSolve(b, a.real, rightSides.real, op);
  return transposedIf(b, !options.isLeft, x);
}

Array importTriangularSolve(const Call& call, Builder& b) {
  call.requireOperands(2);
  const std::string_view transpose = call.word("transpose_a");
  if (transpose != "NO_TRANSPOSE" && transpose != "TRANSPOSE" && transpose != "ADJOINT") {
    fail("its attribute \"transpose_a\" must be NO_TRANSPOSE, TRANSPOSE or ADJOINT");
  }
  return solve(call, b,
               {call.flag("left_side"), call.flag("lower"), call.flag("unit_diagonal"),
                transpose != "NO_TRANSPOSE", transpose == "ADJOINT"});
}

Array importTrsm(const Call& call, Builder& b) {
  const char transpose = letterOf(call, "trans_x", "NTC");
  const Array x = solve(call, b,
                        {letterOf(call, "side", "LR") == 'L', letterOf(call, "uplo", "LU") == 'L',
                         letterOf(call, "diag", "UN") == 'U', transpose != 'N', transpose == 'C'});
  if (call.operandCount() == 2) return x;
  // Earlier versions of JAX give a factor for the right-hand sides.
  call.requireOperands(3);
  if (x.isComplex()) return arrayOf(complexOf(b, x) * complexOf(b, call.operand(2)));
  return multiply(b, x.real, call.real(2));
}

Array cholesky(Builder& b, const Array& given, bool isLower) {
  const Array a = transposedIf(b, !isLower, given);
  const Array l =
      a.isComplex() ? arrayOf(choleskyOf(complexOf(b, a))) : tolerantly(b, a.real, {Cholesky})[0];
  return transposedIf(b, !isLower, l);
}

Array importCholesky(const Call& call, Builder& b) {
  call.requireOperands(1);
  return cholesky(b, squareOperand(call, b), call.flag("lower"));
}

/// The other triangle stays as it was.
Arrays importPotrf(const Call& call, Builder& b) {
  call.requireOperands(1);
  const Array& a = squareOperand(call, b);
  const bool isLower = letterOf(call, "uplo", "LU") == 'L';
  const Array factor = cholesky(b, a, isLower);
  const Term numbers = diagonalNumbers({b, a.real});
  const Term isWritten = isLower ? numbers <= 0 : numbers >= 0;
  return {eachPart(factor, a, [&](Value own, Value old) { return where(b, isWritten, own, old); }),
          failureOf(diagonalOf({b, factor.real}))};
}

Arrays importGetrf(const Call& call, Builder& b) {
  call.requireOperands(1);
  const Array& a = floatOperand(call, 0, 2);
  const auto resultsOf = [&](const Array& packed, Value swaps) -> Arrays {
    const Dim steps = swaps.dim(-1);
    const auto hasZero = [&](Value part) {
      return equals(diagonalOf(columnRange(rowRange({b, part}, 0, steps), 0, steps)), 0);
    };
    const Term isZero =
        a.isComplex() ? hasZero(packed.real) & hasZero(packed.imaginary) : hasZero(packed.real);
    return {packed, (Term(b, swaps).as(ElementType::Int32) + 1).value(), firstOf(isZero)};
  };
  if (a.isComplex()) {
    const ComplexLu lu = luOf(complexOf(b, a));
    return resultsOf(arrayOf(lu.packed), lu.swaps);
  }
  const Values lu = tolerantly(b, a.real, {Lu});
  return resultsOf(lu[0], lu[2]);
}

Arrays importGeqrf(const Call& call, Builder& b) {
  call.requireOperands(1);
  const Array& a = floatOperand(call, 0, 2);
  if (a.isComplex()) {
    const ComplexReflections reflections = reflectionsOf(complexOf(b, a));
    return {arrayOf(reflections.packed), arrayOf(reflections.taus)};
  }
  const Values reflections = factorize(b, a.real, {Reflectors});
  return {reflections[0], reflections[1]};
}

/// The first operand, whose columns hold the reflections, and their taus.
std::pair<Array, Array> reflectionOperands(const Call& call, Builder& b) {
  const Array& a = floatOperand(call, 0, 2);
  const Array& taus = floatOperand(call, 1, 1);
  if (taus.rank() != a.rank() - 1) fail("its taus must have one axis fewer than its matrices");
  b.require(isAtMost(taus.dim(-1), minOf(a.dim(-2), a.dim(-1))),
            "a matrix of {} by {} can't hold {} reflections", {a.dim(-2), a.dim(-1), taus.dim(-1)});
  return {a, taus};
}

/// q c or adjoint(q) c, without forming q. Real operands take the complex formula, with zeros.
Array reflect(Builder& b, const Array& packed, const Array& taus, const Array& c, bool isAdjoint) {
  const auto widen = [&](const Array& x) {
    return complexOf(b, converted(b, x, x.element(), true));
  };
  const Complex result = reflected({widen(packed), widen(taus)}, widen(c), isAdjoint);
  return c.isComplex() ? arrayOf(result) : result.real.value();
}

/// What geqrf gave, if `a` is that with columns cut off or added, as JAX hands it to orgqr. Only so
/// does the gradient see one QR factorization.
Value uncutReflections(Builder& b, Value a, Value taus) {
  if (producedBy<Reshape>(taus) != nullptr) taus = taus.producer()->operand(0);
  const auto* op = producedBy<Factorize>(taus);
  if (op == nullptr || op->factorization != Reflectors || taus.position() != 1) return {};
  const Value whole = taus.producer()->results[0];
  Shape shape = a.shape();
  shape.back() = whole.dim(-1);
  if (a.dim(-2) != whole.dim(-2) || product(shape) != whole.count()) return {};
  const Term packed(b, reshape(b, whole, shape));
  const Dim rows = a.dim(-2);
  const Dim steps = taus.dim(-1);
  if (a.dim(-1) == steps)
    return a == columnRange(packed, 0, steps).value() ? packed.value() : Value();
  const bool isCompleted = a.dim(-1) == rows && steps == whole.dim(-1);
  return isCompleted && a == placed(packed, 0, 0, rows, rows).value() ? packed.value() : Value();
}

Array importOrgqr(const Call& call, Builder& b) {
  call.requireOperands(2);
  const auto [a, taus] = reflectionOperands(call, b);
  const Dim columns = a.dim(-1);
  b.require(isAtMost(columns, a.dim(-2)), "{} orthonormal columns don't fit into {} rows",
            {columns, a.dim(-2)});
  if (a.isComplex()) {
    Array identity = zerosLike(b, a, a.dim(-2), columns);
    identity.real = Term(b, identity.real) + identityLike({b, a.real});
    return reflect(b, a, taus, identity, false);
  }
  if (const Value packed = uncutReflections(b, a.real, call.real(1))) {
    return reflectorProduct(b, packed, taus.real, columns != taus.dim(-1));
  }
  // A tau of 0 reflects nothing.
  const Value all = withExtent(b, taus.real, taus.rank() - 1, columns);
  return reshape(b, reflectorProduct(b, a.real, all, false), a.shape());
}

/// c q is the adjoint of adjoint(q) adjoint(c).
Array importOrmqr(const Call& call, Builder& b) {
  call.requireOperands(3);
  const auto [a, taus] = reflectionOperands(call, b);
  const bool isRight = !call.flag("left");
  const Array c = adjointIf(b, isRight, floatOperand(call, 2, 2));
  return adjointIf(b, isRight, reflect(b, a, taus, c, call.flag("transpose") != isRight));
}

Arrays importSyevd(const Call& call, Builder& b) {
  call.requireOperands(1);
  const Array a = adjointIf(b, letterOf(call, "uplo", "LU") == 'U', squareOperand(call, b));
  // JAX asks for the vectors even where it returns none.
  const bool hasVectors = letterOf(call, "mode", "VN") == 'V' && call.resultCount() > 0 &&
                          uses(call.frame().function.body, call.operation().results.front());
  if (a.isComplex()) {
    const ComplexEigen eigen = eigenOf(complexOf(b, a));
    return {arrayOf(eigen.vectors), eigen.values.value(), failureOf(eigen.values)};
  }
  const Values eigen =
      tolerantly(b, a.real, {.factorization = SymmetricEigen, .isValuesOnly = !hasVectors});
  return {hasVectors ? eigen[1] : a, eigen[0], failureOf({b, eigen[0]})};
}

/// The first result is what is left of the operand, which LAPACK doesn't specify.
Arrays importGesdd(const Call& call, Builder& b) {
  call.requireOperands(1);
  const Array& a = floatOperand(call, 0, 2);
  const char mode = letterOf(call, "mode", "ASN");
  const auto resultsOf = [&](Value values, const Array& u, const Array& vh) -> Arrays {
    const Value info = failureOf({b, values});
    if (mode != 'N') return {a, values, u, vh, info};
    const auto unwritten = [&](size_t index, Dim side) {
      const TensorType& type = call.resultType(index);
      const auto extent = [&](int axis) {
        const int64_t declared = type.rank() >= 2 ? type.shape[type.rank() + axis] : 0;
        return declared == TensorType::kDynamic ? side : Dim(declared);
      };
      return zerosLike(b, a, extent(-2), extent(-1));
    };
    return {a, values, unwritten(2, a.dim(-2)), unwritten(3, a.dim(-1)), info};
  };
  if (a.isComplex()) {
    const ComplexSvd svd = svdOf(complexOf(b, a), mode == 'A');
    return resultsOf(svd.values, arrayOf(svd.u), arrayOf(svd.vh));
  }
  Values svd = tolerantly(b, a.real, {Svd, mode == 'A', mode == 'N'});
  svd.resize(3);
  return resultsOf(svd[0], svd[1], svd[2]);
}

/// Schur or Eigen, whose operand and results have the two parts of each number side by side.
Arrays ofComplexMatrix(Builder& b, const Array& a, Factorization factorization) {
  Shape shape = a.shape();
  shape.back() = 2 * shape.back();
  const Value pairs = interleaved(b, converted(b, a, ElementType::Float64, true));
  const Values results = tolerantly(b, reshape(b, pairs, shape), {factorization});
  const auto arrayOfPairs = [&](Value x) {
    return converted(b, deinterleaved(b, x), a.element(), true);
  };
  const Array second = arrayOfPairs(reshape(b, results[1], pairs.shape()));
  if (factorization == Eigen) return {arrayOfPairs(results[0]), second};
  return {arrayOfPairs(reshape(b, results[0], pairs.shape())), second};
}

/// The values of a real matrix are two real results.
Arrays importGeev(const Call& call, Builder& b) {
  call.requireOperands(1);
  if (letterOf(call, "compute_left", "NV") == 'V') fail("left eigenvectors are not supported");
  const Array& a = squareOperand(call, b);
  const Arrays eigen = ofComplexMatrix(b, a, Eigen);
  const Array unwritten = zerosLike(b, eigen[1], a.dim(-2), a.dim(-1));
  Arrays results = {unwritten, letterOf(call, "compute_right", "NV") == 'V' ? eigen[1] : unwritten,
                    failureOf({b, eigen[0].real})};
  const Arrays values =
      a.isComplex() ? Arrays{eigen[0]} : Arrays{eigen[0].real, eigen[0].imaginary};
  results.insert(results.begin(), values.begin(), values.end());
  return results;
}

/// The fourth result counts the values that were sorted to the front.
Arrays importGees(const Call& call, Builder& b) {
  call.requireOperands(1);
  if (letterOf(call, "sort", "NS") == 'S') fail("sorting a Schur form is not supported");
  const Arrays schur = ofComplexMatrix(b, squareOperand(call, b), Schur);
  const Array values =
      eachPart(schur[0], [&](Value part) { return diagonalOf({b, part}).value(); });
  const Value info = failureOf({b, values.real});
  return {schur[0], schur[1], values, broadcastTo(b, scalarLike(b, 0, info), info.shape()), info};
}

/// The diagonals, which LAPACK overwrites with its factors, come back as they were.
Arrays importGtsv(const Call& call, Builder& b) {
  call.requireOperands(4);
  const Value rightSides = floatOperand(call, 3, 2).real;
  const Shape shape(rightSides.shape().begin(), rightSides.shape().end() - 1);
  const auto diagonal = [&](size_t index) {
    return Term(b, withShape(b, call.real(index), "a diagonal", shape));
  };
  const auto [x, pivots] =
      solveTridiagonal({diagonal(0), diagonal(1), diagonal(2)}, {b, call.real(3)});
  return {call.operand(0), call.operand(1), call.operand(2), x.value(), firstOf(equals(pivots, 0))};
}

}  // namespace

#define RLX_REAL(routine, import)         \
  {"@lapack_s" routine "_ffi", import}, { \
    "@lapack_d" routine "_ffi", import    \
  }
#define RLX_COMPLEX(routine, import)      \
  {"@lapack_c" routine "_ffi", import}, { \
    "@lapack_z" routine "_ffi", import    \
  }

OperationTable lapackOperations() {
  return {
      {"stablehlo.cholesky", importCholesky}, {"stablehlo.triangular_solve", importTriangularSolve},
      RLX_COMPLEX("gees", importGees),        RLX_REAL("geev", importGeev),
      RLX_COMPLEX("geev", importGeev),        RLX_REAL("geqrf", importGeqrf),
      RLX_COMPLEX("geqrf", importGeqrf),      RLX_REAL("gesdd", importGesdd),
      RLX_COMPLEX("gesdd", importGesdd),      RLX_REAL("gesvd", importGesdd),
      RLX_COMPLEX("gesvd", importGesdd),      RLX_REAL("getrf", importGetrf),
      RLX_COMPLEX("getrf", importGetrf),      RLX_REAL("gtsv", importGtsv),
      RLX_REAL("orgqr", importOrgqr),         RLX_COMPLEX("ungqr", importOrgqr),
      RLX_REAL("ormqr", importOrmqr),         RLX_COMPLEX("unmqr", importOrmqr),
      RLX_REAL("potrf", importPotrf),         RLX_COMPLEX("potrf", importPotrf),
      RLX_REAL("syevd", importSyevd),         RLX_COMPLEX("heevd", importSyevd),
      RLX_REAL("trsm", importTrsm),           RLX_COMPLEX("trsm", importTrsm),
  };
}

#undef RLX_REAL
#undef RLX_COMPLEX

}  // namespace rlx::compiler::stablehlo
