// How a product is cut into blocks that suit the caches and keep every worker busy.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"
#include "kernels/shape.h"

namespace rlx::cpu {

inline constexpr int64_t kMaxBlockRows = 264;
/// Deeper products are summed in steps.
inline constexpr int64_t kMaxBlockDepth = 768;

/// Cuts `extent` into `parts` ranges of nearly equal size, which start at multiples of `unit`.
struct Split {
  int64_t extent = 0;
  int64_t unit = 1;
  int64_t parts = 1;

  int64_t units() const { return divideRoundingUp(extent, unit); }
  int64_t largest() const { return std::min(extent, divideRoundingUp(units(), parts) * unit); }
  IndexRange operator[](int64_t part) const {
    if (parts == 1) return {0, extent};
    const int64_t count = units();
    return {part * count / parts * unit, std::min(extent, (part + 1) * count / parts * unit)};
  }
};

/// The fewest parts of at most `limit` each, which is rounded down to whole units.
Split splitAtMost(int64_t extent, int64_t unit, int64_t limit);

inline constexpr double kWorkPerTask = 200'000;  ///< About five microseconds.

/// How many tasks `work` multiply-adds, or work that takes as long, should be shared out in.
int64_t tasksFor(double work, int workers);
/// As many or more, so that tasks which don't ask whether to stop are soon over.
int64_t shortTasksFor(double work, int workers);

struct ProductSize {
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
};

/// Only the split of rows and columns depends on the workers, and that changes no bit of a result.
struct Blocking {
  struct Part {
    int64_t batch;
    IndexRange rows;
    IndexRange columns;
  };

  Blocking() = default;
  Blocking(const ProductSize& size, Isa isa, int workers);

  /// The parts of one task have consecutive numbers.
  Part part(int64_t number) const {
    const int64_t band = number / columns.parts;
    return {band / rows.parts, rows[band % rows.parts], columns[number % columns.parts]};
  }

  Split rows;
  Split columns;
  Split tasks{.parts = 0};  ///< Of the parts.
};

}  // namespace rlx::cpu
