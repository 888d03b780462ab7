// Blocks whose starts are data, so that no size depends on them and nothing is bound again.
//
// There is one start for each of `startAxes`, which ascend: an int32 or int64 tensor of rank 0. It
// is clamped to [0, extent - size], so it never fails. Along the other axes the block is whole.
#pragma once

#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// (x, starts...) -> the block of `shape`, which has the rank of x.
struct DynamicSlice {
  static constexpr std::string_view kName = "dynamic_slice";
  std::vector<int> startAxes;
  Shape shape;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// (x, update, starts...) -> x with the block replaced. It is done in place where x is not used
/// again.
struct DynamicUpdateSlice {
  static constexpr std::string_view kName = "dynamic_update_slice";
  std::vector<int> startAxes;

  void fields(Fields& field) const { field("axes", startAxes); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes) const;
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

// These take a start for every axis of x: one integer of any type and rank, or null for 0. Where
// all are constants or Dims, they give a Slice or an UpdateSlice.
Value dynamicSlice(Builder& b, Value x, const Values& starts, Shape shape);
Value dynamicUpdateSlice(Builder& b, Value x, Value update, const Values& starts);

/// The starts of a node of either primitive, in the form that those functions take.
Values startsOf(const Node& node);

/// Where a block of `size` begins on an axis of `extent`, as int64. `starts` may have any shape.
Value clampedStarts(Builder& b, Value starts, Dim extent, Dim size);

}  // namespace rlx::compiler
