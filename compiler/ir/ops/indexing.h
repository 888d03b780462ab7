// Primitives that read or update a tensor at indices. Indices are int32 or int64. A negative one
// counts from the end, and one out of range fails the run.
#pragma once

#include "compiler/ir/builder.h"
#include "kernels/scatter_mode.h"

namespace rlx::compiler {

/// (x[outer..., n, inner...], indices[positions...]) -> [outer..., positions..., inner...]
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis;

  void fields(Fields& field) const { field("axis", axis); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// (x[batch..., indexed..., inner...], indices[batch..., positions..., depth])
/// -> [batch..., positions..., inner...], where `depth`, a constant, counts the indexed axes.
struct GatherTuples {
  static constexpr std::string_view kName = "gather_tuples";
  int batchAxes;

  void fields(Fields& field) const { field("batch_axes", batchAxes); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes) const;
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// (x, indices) -> y of the indices' shape: y[i..., j, k...] = x[i..., indices[i..., j, k...],
/// k...]
struct GatherElements {
  static constexpr std::string_view kName = "gather_elements";
  int axis;

  void fields(Fields& field) const { field("axis", axis); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// (x, indices, updates) -> x, updated in row-major order at the places that GatherTuples reads.
/// It is done in place where x is not used again. `canScatter` must hold.
struct ScatterTuples {
  static constexpr std::string_view kName = "scatter_tuples";
  int batchAxes;
  ScatterMode mode;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes) const;
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// As ScatterTuples, at the places that GatherElements reads.
struct ScatterElements {
  static constexpr std::string_view kName = "scatter_elements";
  int axis;
  ScatterMode mode;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes) const;
  static bool mayFail(const Node& /*node*/) { return true; }
};

// Axes may be negative. The scatters take every element type in every mode.
Value gather(Builder& b, Value x, Value indices, int axis);
Value gatherTuples(Builder& b, Value x, Value indices, int batchAxes = 0);
Value gatherElements(Builder& b, Value x, Value indices, int axis);
Value scatterTuples(Builder& b, Value x, Value indices, Value updates, ScatterMode mode,
                    int batchAxes = 0);
Value scatterElements(Builder& b, Value x, Value indices, Value updates, int axis,
                      ScatterMode mode);

}  // namespace rlx::compiler
