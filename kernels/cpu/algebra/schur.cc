#include "kernels/cpu/algebra/schur.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/cpu/algebra/scaling.h"

namespace rlx::cpu {
namespace {

using Number = Schur::Number;

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
/// Its square is still far from vanishing.
constexpr double kTiny = 1e-120;

double sizeOf(Number z) {
  return std::fabs(z.real()) + std::fabs(z.imag());
}

/// Without the operator's care for infinities, of which there are none.
Number times(Number z, Number w) {
  return {z.real() * w.real() - z.imag() * w.imag(), z.real() * w.imag() + z.imag() * w.real()};
}

[[gnu::noinline]] double lengthOf(const Number* x, int64_t count, int64_t stride) {
  double largest = std::numeric_limits<double>::min();
  for (int64_t index = 0; index < count; ++index)
    largest = std::max(largest, sizeOf(x[index * stride]));
  double squares = 0;
  for (int64_t index = 0; index < count; ++index) {
    const Number scaled = x[index * stride] / largest;
    squares += scaled.real() * scaled.real() + scaled.imag() * scaled.imag();
  }
  return largest * std::sqrt(squares);
}

[[gnu::noinline]] void multiplyAll(Matrix<Number> matrix, Number factor) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t column = 0; column < matrix.columns; ++column) {
      matrix(row, column) = times(matrix(row, column), factor);
    }
  }
}

/// Multiplies each row by 1 - v adjoint(v).
[[gnu::noinline]] void reflectRows(Matrix<Number> matrix, const Number* v) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    Number weight = 0;
    for (int64_t index = 0; index < matrix.columns; ++index)
      weight += times(matrix(row, index), v[index]);
    for (int64_t index = 0; index < matrix.columns; ++index) {
      matrix(row, index) -= times(weight, std::conj(v[index]));
    }
  }
}

}  // namespace

Schur::Schur(Workspace& work, int64_t size)
    : size_(size),
      t_(work.takeMatrix<Number>(size, size)),
      z_(work.takeMatrix<Number>(size, size)),
      vector_(work.take<Number>(size)),
      balances_(work.take<double>(size)) {}

bool Schur::decompose(const Context& context, const double* a, Number* t, Number* z) {
  StopPoll poll(context);
  if (!load(a)) return false;
  isolate(poll);
  if (!triangularize(poll)) return false;
  multiplyAll(t_, scale_);
  for (int64_t row = 0; row < size_; ++row) {
    std::copy_n(t_.at(row), size_, t + row * size_);
    std::copy_n(z_.at(row), size_, z + row * size_);
  }
  return true;
}

bool Schur::findEigen(const Context& context, const double* a, Number* values, Number* vectors) {
  StopPoll poll(context);
  if (!load(a)) return false;
  balance(isolate(poll), poll);
  if (!triangularize(poll)) return false;
  for (int64_t index = 0; index < size_ && !poll.mustStopAfter(size_ * size_); ++index) {
    values[index] = t_(index, index) * scale_;
    findVector(index, Matrix<Number>::dense(vectors, size_, size_));
  }
  return true;
}

bool Schur::load(const double* a) {
  const std::optional<double> scale =
      scaleOf(Matrix<const double>::dense(a, size_, 2 * size_), false);
  if (!scale) return false;
  scale_ = *scale;
  for (int64_t row = 0; row < size_; ++row) {
    for (int64_t column = 0; column < size_; ++column, a += 2) {
      t_(row, column) = Number(a[0], a[1]) / scale_;
      z_(row, column) = row == column ? 1 : 0;
      isReal_ = isReal_ && a[1] == 0;
    }
  }
  return true;
}

/// Moves the values that can be read off the diagonal to its ends, so that they stay exact. Gives
/// the rows that are left.
IndexRange Schur::isolate(StopPoll& poll) {
  IndexRange coupled{0, size_};
  const auto isAlone = [&](Matrix<Number> matrix, int64_t row) {
    int64_t column = coupled.begin;
    while (column < coupled.end && (column == row || matrix(row, column) == 0.0)) ++column;
    return column == coupled.end;
  };
  for (int64_t index = size_ - 1; index >= coupled.begin && !poll.mustStopAfter(size_); --index) {
    const bool goesLast = isAlone(t_, index);
    if (!goesLast && !isAlone(t_.transposed(), index)) continue;
    const int64_t place = goesLast ? --coupled.end : coupled.begin++;
    for (const Matrix<Number>& matrix : {t_, t_.transposed(), z_}) {
      for (int64_t row = 0; row < size_; ++row) std::swap(matrix(row, index), matrix(row, place));
    }
    index = coupled.end;
  }
  return coupled;
}

/// Scales by powers of two until each row is about as long as its column. That keeps the small
/// values of a matrix whose units differ, such as a polynomial's companion.
void Schur::balance(IndexRange coupled, StopPoll& poll) {
  std::fill_n(balances_, size_, 1.0);
  for (bool hasChanged = true; hasChanged && !poll.mustStopAfter(size_ * size_);) {
    hasChanged = false;
    for (int64_t index = coupled.begin; index < coupled.end; ++index) {
      const double column = lengthOf(t_.at(coupled.begin, index), coupled.size(), t_.rowStride);
      const double row = lengthOf(t_.at(index, coupled.begin), coupled.size(), 1);
      if (column < kTiny || row < kTiny) continue;
      const double factor = std::ldexp(1.0, (std::ilogb(row) - std::ilogb(column)) / 2);
      const double total = balances_[index] * factor;
      const bool gains = column * factor + row / factor < 0.95 * (column + row);
      if (!gains || total < kTiny || total > 1 / kTiny) continue;
      balances_[index] = total;
      multiplyAll(t_.columnRange(index, 1), factor);
      multiplyAll(z_.columnRange(index, 1), factor);
      multiplyAll(t_.rowRange(index, 1), 1 / factor);
      hasChanged = true;
    }
  }
}

/// Applies, from both sides, the reflection of these rows that takes `vector_` onto the first axis.
/// The columns before `firstColumn`, and the rows from `endRow` on, are zero there.
void Schur::reflect(int64_t first, int64_t count, int64_t firstColumn, int64_t endRow) {
  if (lengthOf(vector_ + 1, count - 1, 1) < kTiny * kTiny) return;
  const double length = lengthOf(vector_, count, 1);
  const double head = lengthOf(vector_, 1, 1);
  vector_[0] += (head > 0 ? vector_[0] / head : 1) * length;
  multiplyAll(Matrix<Number>::dense(vector_, 1, count),
              1 / (length * std::sqrt(1 + head / length)));
  reflectRows(t_.block(0, first, endRow, count), vector_);
  reflectRows(z_.columnRange(first, count), vector_);
  for (int64_t index = 0; index < count; ++index) vector_[index] = std::conj(vector_[index]);
  reflectRows(t_.block(first, firstColumn, count, size_ - firstColumn).transposed(), vector_);
}

bool Schur::triangularize(StopPoll& poll) {
  for (int64_t column = 0; column + 2 < size_; ++column) {
    if (poll.mustStopAfter(size_ * size_)) return false;
    for (int64_t row = column + 1; row < size_; ++row) vector_[row - column - 1] = t_(row, column);
    reflect(column + 1, size_ - column - 1, column, size_);
    for (int64_t row = column + 2; row < size_; ++row) t_(row, column) = 0;
  }
  const auto isNegligible = [&](int64_t row) {
    const double neighbours = sizeOf(t_(row - 1, row - 1)) + sizeOf(t_(row, row));
    return sizeOf(t_(row, row - 1)) <= kEpsilon * neighbours + kTiny;
  };
  const int64_t maxSteps = 30 * std::max<int64_t>(size_, 10);
  int64_t steps = 0;
  for (int64_t last = size_ - 1; last > 0;) {
    int64_t first = last;
    while (first > 0 && !isNegligible(first)) --first;
    if (first > 0) t_(first, first - 1) = 0;
    if (last - first > 1) {
      if (++steps > maxSteps || poll.mustStopAfter(size_ * size_)) return false;
      chaseBulge(first, last, steps % 10 == 0);
      continue;
    }
    if (first < last) {
      const Pair pair = valuesOfBlock(first);
      vector_[0] = pair.lead;
      vector_[1] = t_(last, first);
      reflect(first, 2, first, last + 1);
      t_(first, first) = pair.first;
      t_(last, last) = pair.second;
      t_(last, first) = 0;
    }
    last = first - 1;
    steps = 0;
  }
  return true;
}

Schur::Pair Schur::valuesOfBlock(int64_t first) const {
  const Number corner = t_(first + 1, first + 1);
  const Number half = (t_(first, first) - corner) / 2.0;
  const Number across = times(t_(first, first + 1), t_(first + 1, first));
  const Number square = times(half, half) + across;
  if (isReal_ && square.real() < 0) {
    const Number lead(half.real(), std::sqrt(-square.real()));
    return {corner + lead, std::conj(corner + lead), lead};
  }
  const Number root = std::sqrt(square);
  const Number lead = times(std::conj(half), root).real() >= 0 ? half + root : half - root;
  return {corner + lead, lead == 0.0 ? corner : corner - across / lead, lead};
}

/// One step on the block from `first` to `last`. A stalled one takes shifts that break a cycle.
void Schur::chaseBulge(int64_t first, int64_t last, bool isStalled) {
  Number shift = valuesOfBlock(last - 1).second;
  if (isStalled) {
    const double size = sizeOf(t_(last, last - 1)) + sizeOf(t_(last - 1, last - 2));
    shift = t_(last, last) + Number(0.75, 0.66) * size;
  }
  const Number one = t_(first, first) - shift;
  const Number other = t_(first, first) - (isReal_ ? std::conj(shift) : shift);
  const Number below = t_(first + 1, first);
  vector_[0] = times(one, other) + times(t_(first, first + 1), below);
  vector_[1] = times(below, one + other + (t_(first + 1, first + 1) - t_(first, first)));
  vector_[2] = times(below, t_(first + 2, first + 1));
  reflect(first, 3, first, std::min(first + 3, last) + 1);
  for (int64_t row = first + 1; row < last; ++row) {
    const int64_t count = std::min<int64_t>(3, last - row + 1);
    for (int64_t index = 0; index < count; ++index) vector_[index] = t_(row + index, row - 1);
    reflect(row, count, row - 1, std::min(row + 3, last) + 1);
    for (int64_t index = 1; index < count; ++index) t_(row + index, row - 1) = 0;
  }
}

/// Substitutes backwards in the triangle. Equal values are taken to differ by a rounding.
void Schur::findVector(int64_t index, Matrix<Number> vectors) const {
  const Number value = t_(index, index);
  if (isReal_ && value.imag() < 0) {
    for (int64_t row = 0; row < size_; ++row)
      vectors(row, index) = std::conj(vectors(row, index - 1));
    return;
  }
  const auto productWith = [&](const Number* row, int64_t first) {
    Number sum = 0;
    for (int64_t column = first; column <= index; ++column)
      sum += times(row[column], vector_[column]);
    return sum;
  };
  const double leastGap = kEpsilon * sizeOf(value) + kTiny;
  vector_[index] = 1;
  for (int64_t row = index - 1; row >= 0; --row) {
    const Number gap = value - t_(row, row);
    vector_[row] = productWith(t_.at(row), row + 1) / (sizeOf(gap) > leastGap ? gap : leastGap);
    const double size = sizeOf(vector_[row]);
    if (size > 1) multiplyAll(Matrix<Number>::dense(vector_ + row, 1, index + 1 - row), 1 / size);
  }
  const Matrix<Number> column = vectors.columnRange(index, 1);
  int64_t largest = 0;
  for (int64_t row = 0; row < size_; ++row) {
    column(row, 0) = productWith(z_.at(row), 0);
    if (std::norm(column(row, 0)) > std::norm(column(largest, 0))) largest = row;
  }
  multiplyAll(column, std::conj(column(largest, 0)));
  for (int64_t row = 0; row < size_; ++row) {
    if (row == largest || (isReal_ && value.imag() == 0)) column(row, 0).imag(0);
  }
  multiplyAll(column, 1 / lengthOf(column.data, size_, size_));
}

}  // namespace rlx::cpu
