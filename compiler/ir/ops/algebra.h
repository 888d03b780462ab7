// Linear algebra and Fourier transforms. The primitives take float32 or float64 operands with one
// batch axis; the functions at the end take any float type and any number of batch axes.
#pragma once

#include "compiler/ir/builder.h"
#include "kernels/factorization.h"

namespace rlx::compiler {

/// (a[batch, m, n]) -> the results that Factorization lists, each with the batch axis in front.
/// ReflectorProduct takes the taus as a second operand, and Lu has all three results.
struct Factorize {
  static constexpr std::string_view kName = "factorize";
  Factorization factorization;
  bool isFull = false;        ///< With Qr, ReflectorProduct and Svd: the bases are square.
  bool isValuesOnly = false;  ///< With SymmetricEigen and Svd.
  bool isTolerant = false;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes);
  bool mayFail(const Node& /*node*/) const { return hasBadMatrices(factorization) && !isTolerant; }
};

/// (a[batch, n, n], b[batch, n, k]) -> the x for which a x = b. One triangle of a is read.
struct TriangularSolve {
  static constexpr std::string_view kName = "triangular_solve";
  bool lower = true;
  bool unitDiagonal = false;
  bool isTolerant = false;  ///< A 0 on the diagonal is divided by, and doesn't fail the run.

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes);
  bool mayFail(const Node& /*node*/) const { return !unitDiagonal && !isTolerant; }
};

/// (x[signals, n, 1 or 2]) -> [signals, bins, 2]: the first sums of x[j] exp(-2 pi i j k / n), or
/// with +2 pi for the inverse, which is not scaled. The last axis holds real and imaginary parts.
struct Fourier {
  static constexpr std::string_view kName = "fourier";
  Dim bins;  ///< Its maker keeps it at most n.
  bool inverse = false;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes) { axes.keepLeading(0, 1); }
};

Values factorize(Builder& b, Value a, Factorize op);
/// Of the two results of Reflectors.
Value reflectorProduct(Builder& b, Value packed, Value taus, bool isFull);
/// The batch axes broadcast.
Value triangularSolve(Builder& b, Value a, Value rightSides, TriangularSolve op);
/// Along the axis before the last.
Value fourier(Builder& b, Value x, Fourier op);

}  // namespace rlx::compiler
