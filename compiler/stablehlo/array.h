// A StableHLO tensor in the IR. Between operations a complex one is two real values, so that every
// builder for real tensors serves it too. It has a last axis of 2 only where it must.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/stablehlo/reader/module.h"

namespace rlx::compiler::stablehlo {

struct Array {
  Array() = default;
  Array(Value real, Value imaginary = {}) : real(real), imaginary(imaginary) {}  // Implicit.

  bool isComplex() const { return static_cast<bool>(imaginary); }
  const Shape& shape() const { return real.shape(); }
  int rank() const { return real.rank(); }
  Dim dim(int axis) const { return real.dim(axis); }
  ElementType element() const { return real.element(); }
  bool operator==(const Array&) const = default;

  Value real;
  Value imaginary;  ///< Null unless it is complex.
};

using Arrays = std::vector<Array>;

/// The function of each part.
Array eachPart(const Array& x, const std::function<Value(Value)>& function);
/// The same for two arrays, which are required to be both real or both complex.
Array eachPart(const Array& x, const Array& y, const std::function<Value(Value, Value)>& function);

/// The parts of each array in turn.
Values partsOf(const Arrays& arrays);
/// Undoes `partsOf`, for arrays that are complex where `like` are.
Arrays fromParts(const Values& parts, const Arrays& like);

/// A real array as it is, and a complex one with a last axis of 2.
Value interleaved(Builder& b, const Array& x);
/// The complex array that a last axis of 2 holds.
Array deinterleaved(Builder& b, Value pairs);

/// As stablehlo.convert.
Array converted(Builder& b, const Array& x, ElementType element, bool isComplex);

/// All zeros, in no storage.
Array zeros(Builder& b, const TensorType& type, const Shape& shape);

/// `value` before it was broadcast: each of its extents is the same, or 1.
Value distinctPart(Builder& b, Value value);

/// Whether the shapes differ only by axes of extent 1.
bool agreeButForOnes(Shape first, Shape second);

/// `arrays`, required to have the first one's shape.
Arrays withOneShape(Builder& b, const Arrays& arrays);

}  // namespace rlx::compiler::stablehlo
