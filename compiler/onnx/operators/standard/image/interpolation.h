// What the operators that read between the pixels of an image share.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/compose/term.h"

namespace rlx::compiler {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// One of the pixels that each of many points is made from.
struct Tap {
  Term index;  ///< int64
  Term weight;
};

using Taps = std::vector<Tap>;

/// The weight of a pixel at a signed distance from the point: a triangle, or Keys's cubic.
Term filterWeight(Interpolation mode, Term distance, double cubicCoefficient);

/// The pixels around each coordinate along one axis. Their indices may lie outside the image.
Taps tapsAround(Term coordinate, Interpolation mode, double cubicCoefficient = -0.75);

/// Every combination of one tap of each axis, indexing those axes flattened into one.
Taps combineAxes(const std::vector<Taps>& axes, const Shape& extents);

/// Replaces an axis of x by weighted sums along it, in the type that `asReal` gives. The indices
/// and weights are [sums, terms of each]. Takes memory for the terms of one sum at a time.
Value sumOfTaps(Builder& b, Value x, int axis, const Tap& taps);

/// A vector shaped to lie along one axis of a tensor of that rank.
Term alongAxis(Term vector, int axis, int rank);

}  // namespace rlx::compiler
