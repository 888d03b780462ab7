#include "kernels/cpu/sparse/sparse_rows.h"

#include <algorithm>

#include "kernels/shape.h"

namespace rlx::cpu {
namespace {

constexpr int64_t kTaskProducts = 32768;

bool isInside(int64_t column, int64_t width) {
  return static_cast<uint64_t>(column) < static_cast<uint64_t>(width);
}

}  // namespace

void countRepeats(const Context& context, const SparseRows& x, float* counts) {
  // Where each column was first seen. It is never cleared: the row itself says if an entry is true.
  auto* firsts = reinterpret_cast<uint32_t*>(context.scratch);
  for (int64_t row = 0; row < x.rows; ++row) {
    const int64_t* columns = x.columns + row * x.entries;
    float* own = counts + row * x.entries;
    for (int64_t entry = 0; entry < x.entries; ++entry) {
      own[entry] = 0;
      const int64_t column = columns[entry];
      if (!isInside(column, x.width)) continue;
      int64_t first = std::min<int64_t>(firsts[column], entry);
      first = columns[first] == column ? first : entry;
      firsts[column] = static_cast<uint32_t>(first);
      own[first] += 1;
    }
  }
}

template <typename T>
void multiplySparse(const Context& context, const SparseRows& x, const T* values, const T* weights,
                    int64_t outputs, T* y) {
  const int64_t taskRows =
      std::max<int64_t>(1, kTaskProducts / (x.entries + 1) / std::max<int64_t>(outputs, 1));
  parallelFor(context, divideRoundingUp(x.rows, taskRows), [&](int64_t task, int /*worker*/) {
    for (int64_t row = task * taskRows; row < std::min(x.rows, (task + 1) * taskRows); ++row) {
      T* sums = y + row * outputs;
      std::fill_n(sums, outputs, T{0});
      for (int64_t entry = row * x.entries; entry < (row + 1) * x.entries; ++entry) {
        const T value = values[entry];
        if (value == 0 || !isInside(x.columns[entry], x.width)) continue;
        const T* factors = weights + x.columns[entry] * outputs;
        for (int64_t output = 0; output < outputs; ++output)
          sums[output] += value * factors[output];
      }
    }
  });
}

template void multiplySparse(const Context&, const SparseRows&, const float*, const float*, int64_t,
                             float*);
template void multiplySparse(const Context&, const SparseRows&, const double*, const double*,
                             int64_t, double*);

}  // namespace rlx::cpu
