// What the operators with a body share in reading their inputs and attributes.
#pragma once

#include <string_view>

#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

/// `operands` reshaped to the first one's shape, which they are required to have.
Values withOneShape(Builder& b, Values operands);

/// Any integers as int64, where the upper half of uint64 stays large.
Value asIndices(Builder& b, Value integers);

/// The inputs of a reduction: tensors of one shape, and then a scalar for each.
struct Reduced {
  Values tensors;
  Values initials;
};

Reduced reducedInputs(const OnnxNode& node, Builder& b);

/// A list of `count` integers, each at least `least` and small enough for an extent. Where the
/// attribute is absent they are all `fallback`.
Extents boundedList(const OnnxNode& node, std::string_view name, int count, int64_t fallback,
                    int64_t least);

/// The same slice along `axis` of each tensor.
Values sliceEach(Builder& b, Values tensors, int axis, Dim start, Dim extent, Dim step = 1);

}  // namespace rlx::compiler
