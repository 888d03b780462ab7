// Reductions over sliding windows, by any associative function.
#pragma once

#include "compiler/compose/combiner.h"
#include "compiler/compose/padding.h"

namespace rlx::compiler {

/// How windows lie along one axis.
struct WindowAxis {
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  Dim count;

  Dim reach() const { return Dim(taps - 1) * dilation + 1; }
  /// From the first tap of the first window to the last of the last.
  Dim span() const { return isLess(0, count) * ((count - 1) * stride + reach()); }
};

struct Windows {
  Padding padding;
  std::vector<WindowAxis> axes;

  Shape counts() const {
    Shape shape;
    for (const WindowAxis& axis : axes) shape.push_back(axis.count);
    return shape;
  }
};

/// Gives each of `axes` the count of the windows that fit along that axis of `shape`, once padded.
Windows placeWindows(const Shape& shape, Padding padding, std::vector<WindowAxis> axes);

Values reduceWindows(Builder& b, const Combiner& combiner, const Reduced& inputs,
                     const Windows& windows);

/// Each window of x chooses one element, and its element of `source` is combined into that place of
/// a tensor of `initial`. `prefersLeft` compares two tensors of elements.
Value selectAndScatter(Builder& b, Value x, Value source, Value initial, const Windows& windows,
                       const std::function<Value(Value left, Value right)>& prefersLeft,
                       const Combiner& scatter);

}  // namespace rlx::compiler
