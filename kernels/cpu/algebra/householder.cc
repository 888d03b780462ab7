#include "kernels/cpu/algebra/householder.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace rlx::cpu {
namespace {

constexpr int64_t kBlock = 32;

/// Whether two products repay preparing a block.
constexpr bool suitsBlocks(int64_t height, int64_t width) {
  return height >= 24 && width >= 24;
}

/// v[0] is taken as 1.
template <typename T>
[[gnu::noinline]] void reflectRows(Rows<T> rows, const T* v, T tau, Matrix<T> target) {
  if (tau == 0) return;
  constexpr int64_t kShortRow = 12;
  const int64_t rest = target.columns - 1;
  for (int64_t index = 0; index < target.rows; ++index) {
    T* row = target.at(index);
    if (rest >= kShortRow) {
      const T weight = tau * (row[0] + rows.dot(v + 1, row + 1, rest));
      row[0] -= weight;
      rows.subtractMultiple(row + 1, rest, weight, v + 1);
      continue;
    }
    T weight = row[0];
    for (int64_t column = 1; column <= rest; ++column) weight += v[column] * row[column];
    weight *= tau;
    row[0] -= weight;
    for (int64_t column = 1; column <= rest; ++column) row[column] -= weight * v[column];
  }
}

}  // namespace

template <typename T>
[[gnu::noinline]] T makeReflection(Rows<T> rows, T* x, int64_t length) {
  using Limits = std::numeric_limits<T>;
  T scale = 1;
  T head = x[0];
  T squares = rows.dot(x + 1, x + 1, length - 1);
  if (!(squares > Limits::min() / Limits::epsilon() && squares + head * head < Limits::max())) {
    if (std::all_of(x + 1, x + length, [](T value) { return value == 0; })) return 0;
    // Scaled, so that no square overflows or vanishes.
    scale = std::fabs(head);
    for (int64_t index = 1; index < length; ++index) scale = std::max(scale, std::fabs(x[index]));
    rows.divide(x + 1, length - 1, scale);
    head /= scale;
    squares = rows.dot(x + 1, x + 1, length - 1);
  }
  const T image = -std::copysign(std::sqrt(head * head + squares), head);
  rows.divide(x + 1, length - 1, head - image);
  x[0] = image * scale;
  return (image - head) / image;
}

template <typename T>
[[gnu::noinline]] void setIdentity(Matrix<T> matrix) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    std::fill_n(matrix.at(row), matrix.columns, 0);
    if (row < matrix.columns) matrix.at(row)[row] = 1;
  }
}

template <typename T>
Reflector<T>::Reflector(Workspace& work, int64_t count, int64_t height, int64_t width) {
  if (!suitsBlocks(height, width)) return;
  const int64_t block = std::min(count, kBlock);
  vectors_ = work.takeMatrix<T>(block, width);
  duals_ = work.takeMatrix<T>(block, width);
  gram_ = work.takeMatrix<T>(block, block);
  weights_ = work.takeMatrix<T>(height, block);
}

template <typename T>
Reflections<T> Reflector<T>::factor(Rows<T> rows, Matrix<T> a, T* taus) const {
  const int64_t steps = std::min(a.rows, a.columns);
  for (int64_t first = 0; first < steps && !rows.mustStop(a.columns); first += kBlock) {
    const int64_t end = std::min(first + kBlock, steps);
    for (int64_t step = first; step < end; ++step) {
      T* v = a.at(step, step);
      taus[step] = makeReflection(rows, v, a.columns - step);
      reflectRows(rows, v, taus[step], a.rowRange(0, end).from(step + 1, step));
    }
    applyBlock(rows, {a.rowRange(0, end).from(first, first), taus + first}, a.from(end, first),
               false);
  }
  return {a.rowRange(0, steps), taus};
}

template <typename T>
void Reflector<T>::apply(Rows<T> rows, Reflections<T> reflections, Matrix<T> target) const {
  applyAll(rows, reflections, target, false);
}

template <typename T>
void Reflector<T>::formBasis(Rows<T> rows, Reflections<T> reflections, Matrix<T> basis) const {
  setIdentity(basis);
  applyAll(rows, reflections, basis, true);
}

template <typename T>
[[gnu::noinline]] void Reflector<T>::applyAll(Rows<T> rows, Reflections<T> reflections,
                                              Matrix<T> target, bool isIdentity) const {
  for (int64_t end = reflections.vectors.rows; end > 0 && !rows.mustStop(target.columns);) {
    const int64_t first = (end - 1) / kBlock * kBlock;
    // The identity's earlier rows are still zero in the columns that these reflections act on.
    applyBlock(rows,
               {reflections.vectors.rowRange(0, end).from(first, first), reflections.taus + first},
               target.from(isIdentity ? first : 0, first), true);
    end = first;
  }
}

/// Reflection i takes v[i] times a weight from each row. That weight is the product of the row as
/// it was before the block with a dual vector: tau[i] v[i], reflected by those that act earlier.
template <typename T>
[[gnu::noinline]] void Reflector<T>::applyBlock(Rows<T> rows, Reflections<T> block,
                                                Matrix<T> target, bool isBackwards) const {
  const int64_t count = block.vectors.rows;
  const int64_t width = target.columns;
  const auto indexAt = [&](int64_t turn) { return isBackwards ? count - 1 - turn : turn; };
  if (!suitsBlocks(target.rows, width)) {
    for (int64_t turn = 0; turn < count; ++turn) {
      const int64_t index = indexAt(turn);
      reflectRows(rows, block.vectors.at(index, index), block.taus[index], target.from(0, index));
    }
    return;
  }
  // These three are in the order in which the reflections act.
  const Matrix<T> vectors = vectors_.block(0, 0, count, width);
  const Matrix<T> duals = duals_.block(0, 0, count, width);
  const Matrix<T> gram = gram_.block(0, 0, count, count);
  for (int64_t turn = 0; turn < count; ++turn) {
    const int64_t index = indexAt(turn);
    T* v = vectors.at(turn);
    std::fill_n(v, index, 0);
    v[index] = 1;
    std::copy_n(block.vectors.at(index, index + 1), width - index - 1, v + index + 1);
  }
  rows.multiply({gram, vectors, vectors.transposed(), Update::Assign, 0});
  for (int64_t turn = 0; turn < count; ++turn) {
    const T tau = block.taus[indexAt(turn)];
    T* dual = duals.at(turn);
    std::fill_n(dual, width, 0);
    rows.subtractMultiple(dual, width, -tau, vectors.at(turn));
    for (int64_t earlier = 0; earlier < turn; ++earlier) gram.at(turn)[earlier] *= tau;
    rows.subtract(dual, width, {gram.at(turn), 1, duals.data, duals.rowStride, turn});
  }
  const Matrix<T> weights = weights_.block(0, 0, target.rows, count);
  rows.multiply({weights, target, duals.transposed()});
  rows.multiply({target, weights, vectors, Update::Subtract});
}

template float makeReflection(Rows<float>, float*, int64_t);
template double makeReflection(Rows<double>, double*, int64_t);
template void setIdentity(Matrix<float>);
template void setIdentity(Matrix<double>);
template class Reflector<float>;
template class Reflector<double>;

}  // namespace rlx::cpu
