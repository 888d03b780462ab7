// Primitives that combine elements along axes. Narrow types are widened inside them, and rounded
// once at the end.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/builder.h"
#include "kernels/reduction_kinds.h"

namespace rlx::compiler {

/// The reduced axes remain, with extent 1. An empty axis gives the identity.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Reduction reduction;
  std::vector<int> reducedAxes;  ///< Ascending. Lowering needs them to be one run; see runsOf.
  ElementType element;           ///< Of the result: the operand's type, or its compute type.

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// The running Sum, Product or Max along an axis.
struct Cumulative {
  static constexpr std::string_view kName = "cumulative";
  Reduction reduction;
  int axis;
  bool exclusive = false;
  bool reverse = false;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
};

struct Softmax {
  static constexpr std::string_view kName = "softmax";
  int axis;
  bool logarithm = false;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
};

/// (x, scale?, bias?) -> layer norm or RMS norm over the last axis. Scale and bias have rank 1.
struct Norm {
  static constexpr std::string_view kName = "norm";
  bool subtractsMean = true;
  double epsilon = 1e-5;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes);
};

/// The element that changes nothing in a reduction. A cast to an integer type saturates it.
double identityOf(Reduction reduction, ElementType element);

/// Axes may be negative and in any order. They remain, with extent 1.
Value reduce(Builder& b, Value x, Reduction reduction, std::vector<int> axes);
/// As `reduce`, with a result of the compute type.
Value reduceWidened(Builder& b, Value x, Reduction reduction, std::vector<int> axes);
/// Removes axes of extent 1, which may be negative and in any order.
Value dropAxes(Builder& b, Value x, const std::vector<int>& axes);
Value cumulativeSum(Builder& b, Value x, int axis);
Value softmax(Builder& b, Value x, int axis);
Value logSoftmax(Builder& b, Value x, int axis);
/// Normalizes over all the axes from `axis` on. Scale and bias may be null, or of any shape that
/// broadcasts to that of x.
Value normalize(Builder& b, Value x, Norm norm, int axis, Value scale = {}, Value bias = {});

/// The axes from `first` up to but not including `end`.
std::vector<int> axisRange(int first, int end);

struct AxisRun {
  int first = 0;
  int end = 0;
};

/// Groups ascending axes into runs that can each be seen as one axis, because only extents of 1
/// lie between them. Axes of extent 1 start no run.
std::vector<AxisRun> runsOf(const std::vector<int>& axes, const Shape& shape);

/// `shape` as [outer, the run, inner].
Shape shapeAround(const Shape& shape, AxisRun run);

}  // namespace rlx::compiler
