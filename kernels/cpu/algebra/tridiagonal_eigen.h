// The eigenvalues and eigenvectors of a symmetric tridiagonal matrix with a norm of about 1.
// Implicit QR steps find the values alone, and solve small blocks. Cuppen's divide and conquer
// joins those, with most of its work in products.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "kernels/cpu/algebra/householder.h"
#include "kernels/cpu/algebra/plane_rotation.h"
#include "kernels/cpu/algebra/secular.h"

namespace rlx::cpu {

template <typename T>
class TridiagonalEigen {
 public:
  TridiagonalEigen(Workspace& work, int64_t size, bool hasVectors)
      : size_(size),
        diagonal_(work.take<double>(size)),
        beside_(work.take<double>(size)),
        basis_(work.takeMatrix<T>(size, hasVectors ? size : 0)),
        joined_(hasVectors && size > kSmallBlock ? size : 0),
        mixture_(work.takeMatrix<T>(joined_, joined_)),
        entries_(work.take<Entry>(joined_)),
        order_(work.take<int64_t>(joined_)),
        equation_(work, joined_) {}

  /// The caller fills these two. The diagonal then becomes the values, in no order.
  double* diagonal() const { return diagonal_; }
  double* beside() const { return beside_; }
  /// Its rows are the vectors. It has no columns if those aren't wanted.
  Matrix<T> basis() const { return basis_; }

  /// `spare` has room for the basis. False if the steps don't converge.
  bool solve(Rows<T> rows, T* spare) {
    spare_ = spare;
    setIdentity(basis_);
    return joined_ > 0 ? divide(rows, 0, size_) : iterate(rows, 0, size_, basis_);
  }

 private:
  static constexpr double kEpsilon = std::numeric_limits<T>::epsilon() / 2;
  static constexpr int64_t kSmallBlock = 24;
  static constexpr int64_t kMaxStepsPerValue = 30;

  /// Where a vector of the two halves isn't zero. A deflated one is already a vector of the whole.
  enum class Side : uint8_t { Left, Both, Right, Deflated };
  struct Entry {
    double value;
    double z;
    int64_t place;  ///< Among the vectors, once they are grouped by side.
    Side side;
  };

  bool isNegligible(int64_t index) const {
    const double neighbours = std::fabs(diagonal_[index]) + std::fabs(diagonal_[index + 1]);
    return std::fabs(beside_[index]) <= kEpsilon * (neighbours + kEpsilon);
  }

  [[gnu::noinline]] bool iterate(Rows<T> rows, int64_t begin, int64_t end, Matrix<T> basis) {
    int64_t stepsLeft = kMaxStepsPerValue * (end - begin);
    for (int64_t last = end - 1; last > begin;) {
      int64_t first = last;
      while (first > begin && !isNegligible(first - 1)) --first;
      if (first > begin) beside_[first - 1] = 0;
      if (first == last) {
        --last;
        continue;
      }
      if (--stepsLeft < 0 || rows.mustStop(end - begin)) return false;
      chaseBulge(rows, first, last, basis);
    }
    return true;
  }

  /// One QR step with Wilkinson's shift, on the block from `first` to `last`.
  void chaseBulge(Rows<T> rows, int64_t first, int64_t last, Matrix<T> basis) {
    const double corner = beside_[last - 1] * beside_[last - 1];
    const double half = (diagonal_[last - 1] - diagonal_[last]) / 2;
    const double shift =
        diagonal_[last] - corner / (half + std::copysign(std::sqrt(half * half + corner), half));
    double kept = diagonal_[first] - shift;
    double bulge = beside_[first];
    for (int64_t index = first; index < last; ++index) {
      const PlaneRotation rotation(kept, bulge);
      if (index > first) beside_[index - 1] = rotation.length;
      const double gap = diagonal_[index + 1] - diagonal_[index];
      const double turned = rotation.sine * gap + 2 * rotation.cosine * beside_[index];
      diagonal_[index] += rotation.sine * turned;
      diagonal_[index + 1] -= rotation.sine * turned;
      kept = beside_[index] = rotation.cosine * turned - beside_[index];
      if (index + 1 < last) {
        bulge = rotation.sine * beside_[index + 1];
        beside_[index + 1] *= rotation.cosine;
      }
      rotation.apply(rows, basis, index, index + 1);
    }
  }

  /// The block is two smaller ones, plus a matrix of rank 1 that couples them.
  bool divide(Rows<T> rows, int64_t first, int64_t count) {
    if (count <= kSmallBlock) {
      return iterate(rows, first, first + count, basis_.columnRange(first, count));
    }
    const int64_t left = count / 2;
    const double coupling = beside_[first + left - 1];
    diagonal_[first + left - 1] -= std::fabs(coupling);
    diagonal_[first + left] -= std::fabs(coupling);
    if (!divide(rows, first, left) || !divide(rows, first + left, count - left)) return false;
    if (rows.mustStop(count)) return false;
    join(rows, basis_.block(first, first, count, count), diagonal_ + first, left, coupling);
    return true;
  }

  [[gnu::noinline]] void join(Rows<T> rows, Matrix<T> block, double* values, int64_t left,
                              double coupling) {
    const int64_t count = block.rows;
    for (int64_t index = 0; index < count; ++index) {
      const bool isLeft = index < left;
      const double z = isLeft ? block(index, left - 1) : block(index, left);
      entries_[index] = {.value = values[index],
                         .z = (isLeft || coupling >= 0 ? z : -z) / std::numbers::sqrt2,
                         .side = isLeft ? Side::Left : Side::Right};
      int64_t place = index;
      for (; place > 0 && values[order_[place - 1]] > values[index]; --place) {
        order_[place] = order_[place - 1];
      }
      order_[place] = index;
    }
    const double rho = 2 * std::fabs(coupling);
    const int64_t kept = deflate(rows, block, rho);

    // Grouped by side, the old vectors leave two blocks of zeros out of the products.
    const Matrix<T> old = Matrix<T>::dense(spare_, count, count);
    int64_t ends[4];
    int64_t place = 0;
    for (int side = 0; side < 4; ++side) {
      for (int64_t index = 0; index < count; ++index) {
        if (static_cast<int>(entries_[index].side) != side) continue;
        entries_[index].place = place;
        values[place] = entries_[index].value;
        std::copy_n(block.at(index), count, old.at(place++));
      }
      ends[side] = place;
    }
    copyMatrix<T>(old.from(kept, 0), block.from(kept, 0));

    for (int64_t index = 0; index < kept; ++index) {
      const Entry& entry = entries_[order_[index]];
      equation_.poles()[index] = entry.value;
      equation_.z()[index] = entry.z;
      order_[index] = entry.place;
    }
    equation_.solve(rows.context(), kept, rho);
    for (int64_t root = 0; root < kept; ++root) {
      values[root] = equation_.value(root);
      const double* vector = equation_.vector(root);
      T* weights = mixture_.at(root);
      for (int64_t index = 0; index < kept; ++index) {
        weights[order_[index]] = static_cast<T>(vector[index]);
      }
    }
    const auto mix = [&](int64_t begin, int64_t end, int64_t column, int64_t width) {
      rows.multiply({block.block(0, column, kept, width),
                     mixture_.block(0, begin, kept, end - begin),
                     old.block(begin, column, end - begin, width)});
    };
    mix(0, ends[static_cast<int>(Side::Both)], 0, left);
    mix(ends[static_cast<int>(Side::Left)], kept, left, count - left);
  }

  /// Sets aside the vectors that the coupling hardly touches, and one of each pair whose values are
  /// nearly equal. Gives how many remain, and leaves those at the front of the order.
  int64_t deflate(Rows<T> rows, Matrix<T> block, double rho) {
    const double largest = std::max({std::fabs(entries_[order_[0]].value),
                                     std::fabs(entries_[order_[block.rows - 1]].value), rho});
    const double tolerance = 8 * kEpsilon * (largest + kEpsilon);
    int64_t kept = 0;
    for (int64_t rank = 0; rank < block.rows; ++rank) {
      const int64_t index = order_[rank];
      Entry& entry = entries_[index];
      if (rho * std::fabs(entry.z) <= tolerance) {
        entry.side = Side::Deflated;
        continue;
      }
      if (kept > 0) {
        Entry& previous = entries_[order_[kept - 1]];
        const PlaneRotation rotation(entry.z, previous.z);
        const double gap = entry.value - previous.value;
        if (std::fabs(gap * rotation.cosine * rotation.sine) <= tolerance) {
          rotation.apply(rows, block, index, order_[--kept]);
          entry.z = rotation.length;
          entry.value -= gap * rotation.sine * rotation.sine;
          previous.value += gap * rotation.sine * rotation.sine;
          if (previous.side != entry.side) entry.side = Side::Both;
          previous.side = Side::Deflated;
        }
      }
      order_[kept++] = index;
    }
    return kept;
  }

  int64_t size_;
  double* diagonal_;
  double* beside_;
  Matrix<T> basis_;
  int64_t joined_;     ///< The largest block that is joined from two.
  Matrix<T> mixture_;  ///< The new vectors in terms of the old.
  Entry* entries_;
  int64_t* order_;  ///< Of the entries, by value.
  SecularEquation equation_;
  T* spare_ = nullptr;
};

}  // namespace rlx::cpu
