// The vector kernels over the panels of a blocked matrix.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/layout.h"
#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

/// A block of an input row is about `scale` times its 16-bit numbers, which add up to `sum`.
struct RoundedBlock {
  float scale;
  float sum;
};

/// y[row, column] = epilogue(sum over k of a[row, k] * panels[k, column]), without `finish`. The
/// bits don't depend on how callers split rows and columns.
struct PanelProduct {
  const BlockedLayout* layout = nullptr;
  const std::byte* panels = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;

  /// The left-hand side as floats, or
  const float* a = nullptr;
  int64_t aStride = 0;
  /// rounded, in dense rows of whole blocks.
  const int16_t* rounded = nullptr;
  const RoundedBlock* blocks = nullptr;

  float* y = nullptr;
  int64_t yStride = 0;
  Epilogue epilogue;
};

/// None of these takes Float32, and those about rounded inputs take only codes.
struct PanelKernels {
  /// Writes rows [rows.begin, rows.end) of a panel as floats, 16 to a row. With codes, they start
  /// at a block, and the last block is written whole.
  void (*expand)(const BlockedLayout& layout, const std::byte* panel, IndexRange rows,
                 float* target);
  /// With codes, the rows of `a` must be padded with zeros to whole blocks.
  void (*multiplyFloats)(const PanelProduct& product);
  /// Rounds one row of the left-hand side, and pads it to whole blocks. A block that isn't finite
  /// gets a scale of NaN.
  void (*round)(const BlockedLayout& layout, const float* row, int16_t* rounded,
                RoundedBlock* blocks);
  void (*multiplyRounded)(const PanelProduct& product);
};

const PanelKernels& panelKernels(Isa isa);

}  // namespace rlx::cpu
