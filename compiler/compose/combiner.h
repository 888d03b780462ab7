// What reductions, windows, scatters and sorts by any function have in common.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/builder.h"
#include "kernels/scatter_mode.h"

namespace rlx::compiler {

/// Joins two tuples of tensors, element by element, into one such tuple.
struct Combiner {
  std::function<Values(const Values& left, const Values& right)> apply;
  /// Where every result is a plain sum, product, max or min of its own two operands, or just the
  /// right one: which of those each is. Otherwise empty.
  std::vector<ScatterMode> plain;
};

/// The inputs of a reduction: tensors of one shape, and then a scalar for each.
struct Reduced {
  Values tensors;
  Values initials;
};

/// `operands` reshaped to the first one's shape, which they are required to have.
Values withOneShape(Builder& b, Values operands);

/// Any integers as int64, where the upper half of uint64 stays large.
Value asIndices(Builder& b, Value integers);

/// The same slice along `axis` of each tensor.
Values sliceEach(Builder& b, Values tensors, int axis, Dim start, Dim extent, Dim step = 1);

}  // namespace rlx::compiler
