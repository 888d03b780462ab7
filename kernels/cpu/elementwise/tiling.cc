#include "kernels/cpu/elementwise/tiling.h"

namespace rlx::cpu {
namespace {

/// Rows in a tile with a transposed operand: enough to use each of its cache lines fully.
constexpr int64_t kTransposedRows = 16;

/// Whether tiles of several whole rows, with the staging that takes, beat starting every step once
/// for each row. Costs are for one row, in elements copied.
bool prefersManyRows(const Routine& routine, const PlaneTiling& tiling) {
  constexpr int64_t kTileCost = 80;
  constexpr int64_t kStepCost = 32;
  constexpr int64_t kSplatCost = 96;
  constexpr int64_t kStagedRowCost = 16;
  const auto [rows, columns] = tiling.plane;
  if (rows == 1 || 2 * columns > routine.blockElements()) return false;
  int64_t rowByRow = kTileCost + kStepCost * routine.stepCount();
  int64_t staged = 0;
  for (int index = 0; index < routine.operandCount(); ++index) {
    const TiledOperand& operand = tiling.operands[index];
    if (operand.rowStride == operand.columnStride * columns) continue;
    if (operand.columnStride == 0) rowByRow += kSplatCost;
    const bool isStagedOnce =
        operand.rowStride == 0 && rows * columns > 4 * routine.blockElements();
    if (!isStagedOnce) staged += kStagedRowCost + columns;
  }
  return staged < rowByRow;
}

}  // namespace

void PlaneTiling::choose(const Routine& routine, bool isTransposed) {
  const int64_t block = routine.blockElements();
  const int64_t leastRows = isTransposed ? std::min(plane.rows, kTransposedRows) : 1;
  tile.columns = std::min(plane.columns, isTransposed ? block / leastRows : block);
  const bool hasManyRows = isTransposed || prefersManyRows(routine, *this);
  tile.rows = hasManyRows ? std::min(plane.rows, block / tile.columns) : 1;

  varying = ~InputSet{0};
  for (int index = 0; index < routine.operandCount(); ++index) {
    TiledOperand& operand = operands[index];
    operand.elementSize = routine.elementSize(index);
    // Tiles narrower than the plane differ in width, so no one row stride makes them all dense.
    const bool rowsAdjoin =
        tile.rows == 1 || (tile.columns == plane.columns && operand.rowStride == tile.columns);
    if (rowsAdjoin && (operand.columnStride == 1 || plane.columns == 1)) {
      operand.access = Access::Direct;
      operand.copier = nullptr;
      continue;
    }
    stage(routine, index);
    if (index < routine.inputCount() && operand.columnStride == 0 &&
        (tile.rows == 1 || operand.rowStride == 0)) {
      operand.access = Access::Uniform;
      varying &= ~(InputSet{1} << index);
    }
  }
}

void PlaneTiling::stage(const Routine& routine, int operand) {
  TiledOperand& tiled = operands[operand];
  const CopyPlane strides =
      operand < routine.inputCount()
          ? CopyPlane{.sourceRowStride = tiled.rowStride, .sourceColumnStride = tiled.columnStride}
          : CopyPlane{.targetRowStride = tiled.rowStride, .targetColumnStride = tiled.columnStride};
  tiled.access = Access::Staged;
  tiled.copier = choosePlaneCopier(strides, routine.elementSize(operand), routine.isa());
  varying |= InputSet{1} << operand;
}

void Tiling::choose(const Routine& routine, const ElementwiseShape& shape) {
  outer = shape;
  const std::span strides(outer.strides.data(), routine.operandCount());
  const int rank = simplifyAxes(shape.rank, outer.extents, strides);
  outer.rank = std::max(rank - 2, 0);
  points = elementCount(rank, outer.extents);
  if (points == 0) return;

  int transposedAxis = -1;
  for (const AxisArray& operand : strides) {
    if (transposedAxis < 0) transposedAxis = findTransposedAxis(rank, operand);
  }
  if (rank > 1) {
    const int rowAxis = transposedAxis >= 0 ? transposedAxis : chooseRowAxis(rank, outer.extents);
    moveAxis(rowAxis, rank - 2, outer.extents, strides);
  }
  inner.plane = {rank > 1 ? outer.extents[rank - 2] : 1, outer.extents[rank - 1]};
  for (size_t operand = 0; operand < strides.size(); ++operand) {
    inner.operands[operand].rowStride = rank > 1 ? strides[operand][rank - 2] : 0;
    inner.operands[operand].columnStride = strides[operand][rank - 1];
  }
  inner.choose(routine, transposedAxis >= 0);
}

int64_t Tiling::tileCount(PlaneSize tile) const {
  if (points == 0) return 0;
  return elementCount(outer.rank, outer.extents) * divideRoundingUp(inner.plane.rows, tile.rows) *
         divideRoundingUp(inner.plane.columns, tile.columns);
}

}  // namespace rlx::cpu
