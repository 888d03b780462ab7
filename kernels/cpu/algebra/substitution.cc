#include "kernels/cpu/algebra/substitution.h"

#include <utility>

#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {
namespace {

constexpr int64_t kSmallTriangle = 16;

template <typename T>
void substituteRowByRow(Rows<T> rows, const Triangle<T>& triangle, Matrix<T> x) {
  const Matrix<const T> a = triangle.a;
  // A single column is itself a contiguous row, to be matched with a's rows or with its columns.
  const bool isVector = x.columns == 1 && x.rowStride == 1;
  const bool dotsRows = isVector && a.columnStride == 1;
  const bool subtractsColumns = isVector && !dotsRows && a.rowStride == 1;
  for (int64_t step = 0; step < x.rows; ++step) {
    const int64_t index = triangle.isLower ? step : x.rows - 1 - step;
    const int64_t firstSolved = triangle.isLower ? 0 : index + 1;
    T* unknown = x.at(index);
    if (dotsRows) {
      *unknown -= rows.dot(a.at(index, firstSolved), x.at(firstSolved), step);
    } else if (!subtractsColumns) {
      rows.subtract(
          unknown, x.columns,
          {a.at(index, firstSolved), a.columnStride, x.at(firstSolved), x.rowStride, step});
    }
    if (!triangle.hasUnitDiagonal) rows.divide(unknown, x.columns, a(index, index));
    if (subtractsColumns) {
      const int64_t firstOpen = triangle.isLower ? index + 1 : 0;
      rows.subtractMultiple(x.at(firstOpen), x.rows - 1 - step, *unknown, a.at(firstOpen, index));
    }
  }
}

}  // namespace

template <typename T>
void substitute(Rows<T> rows, const Triangle<T>& triangle, Matrix<T> x) {
  const int64_t size = x.rows;
  if (size <= (x.columns == 1 ? 4 : 1) * kSmallTriangle)
    return substituteRowByRow(rows, triangle, x);
  if (rows.mustStop(size)) return;
  const int64_t half = firstHalfOf(size, kSmallTriangle);
  IndexRange solved{0, half};
  IndexRange open{half, size};
  if (!triangle.isLower) std::swap(solved, open);
  const Matrix<T> known = x.rowRange(solved.begin, solved.size());
  const Matrix<T> unknown = x.rowRange(open.begin, open.size());
  substitute(rows, triangle.part(solved.begin, solved.size()), known);
  rows.multiply({unknown, triangle.a.block(open.begin, solved.begin, open.size(), solved.size()),
                 known, Update::Subtract});
  substitute(rows, triangle.part(open.begin, open.size()), unknown);
}

template void substitute(Rows<float>, const Triangle<float>&, Matrix<float>);
template void substitute(Rows<double>, const Triangle<double>&, Matrix<double>);

}  // namespace rlx::cpu
