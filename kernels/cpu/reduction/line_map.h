// Drives the kernels that map each line along an axis to a line of the same length: softmax, norms
// and cumulative operators. It picks the layout, widens the type and shares the work among threads.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Contiguous lines, one after another. y may be x.
struct RowTile {
  const void* x;
  void* y;
  int64_t rows;
  int64_t length;
};

/// Lines side by side: element a of line i lies at a * stride + i. y may be x.
struct ColumnTile {
  static constexpr int64_t kMostWidth = 1024;

  const void* x;
  void* y;
  int64_t width;
  int64_t length;
  int64_t stride;
  /// A tile for intermediate values, which may be y itself.
  void* work;
  int64_t workStride;
  /// From x to the next tile, if that is worth fetching early; otherwise 0.
  int64_t ahead = 0;
};

/// Functions of the compute type. `options` is what the caller gave to LineMap::run.
struct LineKernels {
  void (*rows)(const RowTile& tile, const void* options) = nullptr;
  /// May be null if `inner` is always 1.
  void (*columns)(const ColumnTile& tile, const void* options) = nullptr;
  /// Elements that take about five microseconds.
  int64_t taskElements = 0;
  /// Whether `columns` makes several passes, and so gains from a work tile in cache.
  bool usesWork = false;
};

class LineMap {
 public:
  LineMap(LineKernels kernels, ElementType type, AxisShape shape);

  int64_t scratchBytes(int workers) const;
  /// y may be x, and otherwise must not overlap it.
  void run(const Context& context, const void* x, void* y, const void* options) const;

 private:
  enum class Layout : uint8_t {
    Rows,
    Columns,
    Gathered,  ///< Lines too short and too few in a row for vectors are copied side by side.
  };

  void runSlabs(const Context& context, const void* x, void* y, int64_t outer,
                const void* options) const;
  void runRows(const Context& context, const void* x, void* y, int64_t outer,
               const void* options) const;
  void runColumns(const Context& context, const void* x, void* y, int64_t outer,
                  const void* options) const;
  void runGathered(const Context& context, const void* x, void* y, int64_t outer,
                   const void* options) const;

  LineKernels kernels_;
  ElementType type_;
  ElementType compute_;
  AxisShape shape_;
  Layout layout_ = Layout::Rows;
  int64_t slabsPerTask_ = 1;  ///< A slab is one value of the outer index.
  int64_t slabsPerTile_ = 1;
  int64_t width_ = 1;         ///< Of a column tile.
  int64_t tileBytes_ = 0;     ///< Of each worker's scratch.
  int64_t widenedSlabs_ = 0;  ///< Converted at a time; 0 for a compute type.
};

}  // namespace rlx::cpu
