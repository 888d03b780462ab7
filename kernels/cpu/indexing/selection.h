// Kernels whose data decides how long their result is. Each returns that length.
#pragma once

#include <cstddef>

#include "kernels/cpu/context.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Writes the coordinates of the true elements of a dense bool tensor, in row-major order, as a
/// dense [rank, length] array. `coordinates` has room for every element's. The rank is at least 1.
int64_t findNonZero(int rank, const AxisArray& extents, const uint8_t* flags, int64_t* coordinates);

struct SuppressionShape {
  int64_t batches = 0;
  int64_t classes = 0;
  int64_t boxes = 0;
  int64_t limit = 0;        ///< The most boxes kept for one class of one batch.
  bool isCentered = false;  ///< Boxes are (x, y, width, height), not two corners as (y, x, y, x).
};

struct SuppressionInputs {
  const float* boxes;           ///< [batches, boxes, 4]
  const float* scores;          ///< [batches, classes, boxes]
  float overlapThreshold;       ///< A box goes if its IoU with a kept one is above this.
  const float* scoreThreshold;  ///< Only scores above it count. May be null.
};

int64_t suppressionScratchBytes(const SuppressionShape& shape);

/// ONNX's NonMaxSuppression: writes rows of (batch, class, box). Equal scores go to the lower
/// index, and a NaN score is never selected. `selected` has room for `limit` rows for each class.
int64_t suppressNonMaxima(const Context& context, const SuppressionShape& shape,
                          const SuppressionInputs& inputs, int64_t* selected);

struct UniqueShape {
  int64_t rows = 0;
  int64_t columns = 1;
  ElementType element = ElementType::Float32;  ///< One that `computeTypeOf` gives.
  bool isSorted = true;  ///< Groups are in ascending order, not in order of first appearance.
};

/// Each has room for `rows` numbers.
struct UniqueResults {
  int64_t* firstRows;   ///< For each group.
  int64_t* groupOfRow;  ///< For each row.
  int64_t* sizes;       ///< For each group.
};

int64_t uniqueScratchBytes(const UniqueShape& shape);

/// Groups the equal rows of a dense matrix. NaNs equal each other, and sort last.
int64_t findUniqueRows(const Context& context, const UniqueShape& shape, const void* matrix,
                       const UniqueResults& results);

}  // namespace rlx::cpu
