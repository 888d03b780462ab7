#include <algorithm>
#include <cmath>
#include <exception>
#include <numeric>

#include "kernels/cpu/indexing/selection.h"

namespace rlx::cpu {
namespace {

/// Negative, zero or positive, as strcmp.
using RowOrder = int (*)(const void* matrix, int64_t columns, int64_t first, int64_t second);

template <typename T>
int compareRows(const void* matrix, int64_t columns, int64_t first, int64_t second) {
  for (int64_t column = 0; column < columns; ++column) {
    const T a = static_cast<const T*>(matrix)[first * columns + column];
    const T b = static_cast<const T*>(matrix)[second * columns + column];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    return a < b || std::isnan(b) ? -1 : 1;
  }
  return 0;
}

RowOrder orderOf(ElementType element) {
  switch (element) {
    case ElementType::Float32: return compareRows<float>;
    case ElementType::Float64: return compareRows<double>;
    case ElementType::Int64: return compareRows<int64_t>;
    default: return compareRows<uint64_t>;
  }
}

/// False if the context must stop.
bool sortRows(const Context& context, const UniqueShape& shape, const void* matrix,
              int64_t* sorted) {
  // The only way out of std::sort.
  struct Stopped : std::exception {};
  const RowOrder order = orderOf(shape.element);
  StopPoll poll(context);
  std::iota(sorted, sorted + shape.rows, 0);
  try {
    std::sort(sorted, sorted + shape.rows, [&](int64_t a, int64_t b) {
      if (poll.mustStopAfter(shape.columns + 1)) throw Stopped();
      const int sign = order(matrix, shape.columns, a, b);
      return sign != 0 ? sign < 0 : a < b;
    });
  } catch (const Stopped&) {
    return false;
  }
  return true;
}

}  // namespace

int64_t uniqueScratchBytes(const UniqueShape& shape) {
  return shape.rows * static_cast<int64_t>(sizeof(int64_t));
}

int64_t findUniqueRows(const Context& context, const UniqueShape& shape, const void* matrix,
                       const UniqueResults& results) {
  const RowOrder order = orderOf(shape.element);
  auto* sorted = reinterpret_cast<int64_t*>(context.scratch);
  if (!sortRows(context, shape, matrix, sorted)) return 0;

  // For now, each row is labelled with the first row that equals it.
  int64_t leader = 0;
  for (int64_t place = 0; place < shape.rows; ++place) {
    const int64_t row = sorted[place];
    if (place == 0 || order(matrix, shape.columns, leader, row) != 0) leader = row;
    results.groupOfRow[row] = leader;
  }

  // In either order a leader comes before the rest of its group, which then read its number.
  int64_t groups = 0;
  for (int64_t place = 0; place < shape.rows; ++place) {
    const int64_t row = shape.isSorted ? sorted[place] : place;
    int64_t& group = results.groupOfRow[row];
    if (group == row) {
      group = groups++;
      results.firstRows[group] = row;
      results.sizes[group] = 1;
    } else {
      group = results.groupOfRow[group];
      ++results.sizes[group];
    }
  }
  return groups;
}

}  // namespace rlx::cpu
