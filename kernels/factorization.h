#pragma once

#include <cstdint>
#include <string_view>

namespace rlx {

/// What is made of a matrix a[m, n], where k is min(m, n). Plans store these numbers.
enum class Factorization : uint8_t {
  Cholesky,        ///< The lower triangle of a -> l[n, n].
  Qr,              ///< q[m, c] and r[c, n], where c is k or m.
  Lu,              ///< l and u packed into [m, n], and int64[m]: the row of a that each row is of.
  SymmetricEigen,  ///< The lower triangle of a -> ascending values[n], and vectors[n, n] as
                   ///< columns.
  Determinant,     ///< One number.
};

/// Empty for a number that names none.
constexpr std::string_view nameOf(Factorization factorization) {
  switch (factorization) {
    case Factorization::Cholesky: return "cholesky";
    case Factorization::Qr: return "qr";
    case Factorization::Lu: return "lu";
    case Factorization::SymmetricEigen: return "symmetric_eigen";
    case Factorization::Determinant: return "determinant";
  }
  return {};
}

constexpr bool needsSquareMatrix(Factorization factorization) {
  return factorization != Factorization::Qr && factorization != Factorization::Lu;
}

}  // namespace rlx
