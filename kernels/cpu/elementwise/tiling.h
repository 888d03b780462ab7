// Cuts an elementwise shape into tiles of at most one block, and presents each operand's part of a
// tile to the steps as a dense array.
#pragma once

#include "kernels/cpu/elementwise/axes.h"
#include "kernels/cpu/elementwise/copy.h"
#include "kernels/cpu/elementwise/elementwise.h"
#include "kernels/cpu/elementwise/routine.h"

namespace rlx::cpu {

using OperandNumbers = std::array<int, Program::kMaxOperands>;

/// A few operand numbers.
class OperandList {
 public:
  void add(int operand) { numbers_[count_++] = operand; }
  bool empty() const { return count_ == 0; }
  const int* begin() const { return numbers_.data(); }
  const int* end() const { return numbers_.data() + count_; }

 private:
  int count_ = 0;
  OperandNumbers numbers_{};
};

enum class Access : uint8_t {
  Direct,   ///< Dense within a tile, and used where it lies.
  Uniform,  ///< One element for the whole tile.
  Staged,   ///< Copied into or out of its staging block.
};

/// Has no default values, so that an array of them costs nothing to create.
struct TiledOperand {
  int64_t rowStride;
  int64_t columnStride;
  int64_t elementSize;
  PlaneCopier copier;  ///< Null if Direct.
  Access access;

  /// Copies an input's tile to `staging`.
  void gather(PlaneSize tile, const std::byte* source, std::byte* staging) const {
    if (access == Access::Uniform) tile = {1, std::min(tile.rows * tile.columns, kGroup)};
    copier({tile.rows, tile.columns, rowStride, columnStride, tile.columns, 1}, source, staging);
  }
  /// Copies an output's tile from `staging`.
  void scatter(PlaneSize tile, const std::byte* staging, std::byte* target) const {
    copier({tile.rows, tile.columns, tile.columns, 1, rowStride, columnStride}, staging, target);
  }
};

/// The two innermost axes.
struct PlaneTiling {
  PlaneSize plane;
  PlaneSize tile;
  InputSet varying;
  std::array<TiledOperand, Program::kMaxOperands> operands;

  /// Given `plane` and the operands' strides, sets the rest.
  void choose(const Routine& routine, bool isTransposed);
  /// Sends an operand through its staging block, whatever its strides.
  void stage(const Routine& routine, int operand);
};

struct Tiling {
  PlaneTiling inner;
  ElementwiseShape outer;  ///< The axes outside the plane.
  int64_t points = 0;

  void choose(const Routine& routine, const ElementwiseShape& shape);
  int64_t tileCount(PlaneSize tile) const;

  TileCursor cursor(PlaneSize tile, int64_t position) const {
    return {outer.rank, outer.extents, inner.plane, tile, position};
  }
  /// In bytes.
  int64_t offset(const TileCursor& cursor, int operand) const {
    const TiledOperand& tiled = inner.operands[operand];
    return cursor.offset(outer.strides[operand], tiled.rowStride, tiled.columnStride) *
           tiled.elementSize;
  }
};

}  // namespace rlx::cpu
