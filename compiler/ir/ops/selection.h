// Primitives whose data decides how long their result is. Each defines the symbol `length`.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// (bool x, of rank 1 or more) -> int64[rank, length]: the coordinates of the true elements.
struct NonZero {
  static constexpr std::string_view kName = "non_zero";
  Dim length;

  void fields(Fields& field) const { field("length", length); }
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  Shape definedSymbols() const { return {length}; }
};

/// (boxes[batches, n, 4], scores[batches, classes, n], overlap threshold[], score threshold[]?),
/// all float32 -> int64[length, 3], as ONNX's NonMaxSuppression.
struct SuppressNonMaxima {
  static constexpr std::string_view kName = "suppress_non_maxima";
  Dim limit;  ///< For each class of each batch; in [0, n].
  bool isCentered;
  Dim length;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  Shape definedSymbols() const { return {length}; }
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// (x[rows, columns], of a type that `computeTypeOf` gives) -> three int64 vectors that describe
/// the groups of equal rows: each group's first row, each row's group, and each group's size.
struct UniqueRows {
  static constexpr std::string_view kName = "unique_rows";
  bool isSorted;  ///< Otherwise groups are in order of first appearance.
  Dim length;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  Shape definedSymbols() const { return {length}; }
};

/// `x` is of any element type, and of rank 1 or more.
Value nonZero(Builder& b, Value x);
/// `inputs` are the primitive's operands. `limit` may be any integer.
Value suppressNonMaxima(Builder& b, const Values& inputs, Dim limit, bool isCentered);
/// `x` is of any element type.
Values uniqueRows(Builder& b, Value x, bool isSorted);

}  // namespace rlx::compiler
