// Primitives that compare elements. They take bool, integers of whole bytes, and floats of 16 bits
// or more.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// The int64 position of the greatest or least element along an axis, which remains with extent 1.
/// A NaN beats every number either way.
struct ArgReduce {
  static constexpr std::string_view kName = "arg_reduce";
  int axis;
  bool greatest = true;
  bool lastIndex = false;  ///< Which of equal values is taken.

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
};

/// x -> (values, int64 positions): the first k along an axis in sorted order. Ties keep their order
/// and NaN is the greatest. With k as the whole extent it is a stable sort.
struct TopK {
  static constexpr std::string_view kName = "top_k";
  int axis;
  Dim k;
  bool descending = true;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  static Requirement requirementOn(Dim k, Dim extent);
};

/// x -> int64[bins], as `numpy.histogram` with the range (min, max).
struct Histogram {
  static constexpr std::string_view kName = "histogram";
  int64_t bins;
  double min;
  double max;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// The first position of the greatest element. The axis remains, with extent 1.
Value argMax(Builder& b, Value x, int axis);
/// The sorted values, and where each came from.
Values sort(Builder& b, Value x, int axis, bool descending);

}  // namespace rlx::compiler
