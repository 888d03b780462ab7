#include "kernels/cpu/dense/blocking.h"

#include "kernels/cpu/dense/block.h"

namespace rlx::cpu {
namespace {

// A block's left-hand side is read again for every strip of columns, and its result again by the
// next step in depth and by the epilogue. Both should stay in a second-level cache of 512 KB.
constexpr int64_t kLeftElements = 64 * 1024;
constexpr int64_t kResultElements = 32 * 1024;
constexpr int64_t kMaxBlockColumns = 512;
// A shallow product does little for each line that it stores, so its blocks are kept small enough
// for the first-level cache.
constexpr int64_t kShallowDepth = 64;
constexpr int64_t kShallowRows = 96;

constexpr int64_t kTasksPerWorker = 4;
// With fewer rows than this, reading the weights takes longer than multiplying them.
constexpr int64_t kMemoryBoundRows = 4;

}  // namespace

Split splitAtMost(int64_t extent, int64_t unit, int64_t limit) {
  Split split{.extent = extent, .unit = unit};
  const int64_t unitsPerPart = std::max<int64_t>(1, limit / unit);
  split.parts = std::max<int64_t>(1, divideRoundingUp(split.units(), unitsPerPart));
  return split;
}

int64_t tasksFor(double work, int workers) {
  if (workers == 1) return 1;
  const auto most = static_cast<double>(kTasksPerWorker * workers);
  const auto tasks = static_cast<int64_t>(std::clamp(work / kWorkPerTask, 1.0, most));
  return tasks > workers ? tasks / workers * workers : tasks;
}

int64_t shortTasksFor(double work, int workers) {
  constexpr double kMostWorkPerTask = 500 * kWorkPerTask;
  constexpr double kMostTasks = 1 << 20;
  return std::max(tasksFor(work, workers),
                  static_cast<int64_t>(std::min(work / kMostWorkPerTask, kMostTasks)));
}

Blocking::Blocking(const ProductSize& size, Isa isa, int workers) {
  if (size.batches == 0 || size.rows == 0 || size.columns == 0) return;
  const int64_t depth = std::clamp<int64_t>(size.depth, 1, kMaxBlockDepth);
  int64_t rowLimit = depth <= kShallowDepth ? kShallowRows : kLeftElements / depth;
  // Weights too large to stay in cache are better read once.
  if (size.depth * size.columns > 4 * kLeftElements) rowLimit = kMaxBlockRows;
  rows = splitAtMost(size.rows, kTileRows, std::min(rowLimit, kMaxBlockRows));
  const bool wideTiles = isa == Isa::Avx512 || size.rows <= 2;
  columns = splitAtMost(size.columns, wideTiles ? 4 * kPanelColumns : kPanelColumns,
                        std::min(kMaxBlockColumns, kResultElements / rows.largest()));

  const double work = static_cast<double>(size.batches * std::max(size.rows, kMemoryBoundRows)) *
                      static_cast<double>(size.columns) * static_cast<double>(size.depth + 1);
  const int64_t wanted = tasksFor(work, workers);
  const auto parts = [&] { return size.batches * rows.parts * columns.parts; };
  const auto isUneven = [&] {
    return wanted >= workers && parts() < 4 * wanted && parts() % workers != 0;
  };
  while (parts() < wanted || isUneven()) {
    const bool rowsDivide = rows.parts < rows.units();
    const bool columnsDivide = columns.parts < columns.units();
    // Splitting rows repeats reads of the weights, which come from farther away.
    if (columnsDivide && (!rowsDivide || 2 * columns.largest() >= rows.largest()) &&
        size.columns * 4 > size.rows) {
      ++columns.parts;
    } else if (rowsDivide) {
      ++rows.parts;
    } else {
      break;
    }
  }
  // Long work is shared out in finer pieces, which evens out the workers' speeds.
  const bool isLong = workers > 1 && work > kWorkPerTask * static_cast<double>(8 * wanted);
  tasks = {.extent = parts(), .parts = std::min(parts(), isLong ? 8 * wanted : wanted)};
}

}  // namespace rlx::cpu
