#pragma once

#include <cstdint>
#include <string_view>

namespace rlx {

/// What is made of a matrix a[m, n], where k is min(m, n), and c is k or, in the full form, m.
/// Plans store these numbers.
///
/// A bad matrix fails the run, unless the factorization is tolerant. Then Lu goes on past a pivot
/// of 0 without dividing by it, and the others give NaN in every element of that matrix's results.
enum class Factorization : uint8_t {
  /// The lower triangle of a -> l[n, n]. Bad: not positive definite.
  Cholesky,
  /// q[m, c] and r[c, n], with LAPACK's signs.
  Qr,
  /// l and u packed into [m, n]; int64[m], the row of a that each row is of; and optionally
  /// int64[k], the row that each step swapped its own with. Bad: a pivot of exactly 0.
  Lu,
  /// The lower triangle of a -> ascending values[n], and optionally vectors[n, n] as columns. Bad:
  /// not finite.
  SymmetricEigen,
  /// One number.
  Determinant,
  /// As LAPACK's geqrf: [m, n], with r on and above the diagonal and the reflections I - tau v v'
  /// below it, each v without its leading 1; and taus[k].
  Reflectors,
  /// As LAPACK's orgqr: the two results of Reflectors -> q[m, c].
  ReflectorProduct,
  /// Descending values[k], and optionally u[m, c] and v'[k or, in the full form, n, n], with
  /// a = u diag(values) v'. Bad: not finite.
  Svd,
  // These two take only float64. Their matrices are complex: each element is a real and an
  // imaginary part, side by side. Bad: not finite.
  /// a[m, 2 m] -> an upper triangular t and a unitary z, both like a, with a = z t adjoint(z).
  Schur,
  /// a[m, 2 m] -> values[m, 2], and vectors[m, 2 m] as columns of length 1.
  Eigen,
};

/// Empty for a number that names none.
constexpr std::string_view nameOf(Factorization factorization) {
  switch (factorization) {
    case Factorization::Cholesky: return "cholesky";
    case Factorization::Qr: return "qr";
    case Factorization::Lu: return "lu";
    case Factorization::SymmetricEigen: return "symmetric_eigen";
    case Factorization::Determinant: return "determinant";
    case Factorization::Reflectors: return "reflectors";
    case Factorization::ReflectorProduct: return "reflector_product";
    case Factorization::Svd: return "svd";
    case Factorization::Schur: return "schur";
    case Factorization::Eigen: return "eigen";
  }
  return {};
}

constexpr bool needsSquareMatrix(Factorization factorization) {
  return factorization == Factorization::Cholesky ||
         factorization == Factorization::SymmetricEigen ||
         factorization == Factorization::Determinant;
}

constexpr bool takesComplexMatrix(Factorization factorization) {
  return factorization == Factorization::Schur || factorization == Factorization::Eigen;
}

constexpr bool hasBadMatrices(Factorization factorization) {
  return factorization == Factorization::Cholesky || factorization == Factorization::Lu ||
         factorization == Factorization::SymmetricEigen || factorization == Factorization::Svd ||
         takesComplexMatrix(factorization);
}

}  // namespace rlx
