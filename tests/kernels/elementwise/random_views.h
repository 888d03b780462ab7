// Random shapes and strided views for the tests of copies and elementwise programs.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/shape.h"

namespace rlx::testing {

using Extents = std::vector<int64_t>;

inline Extents randomExtents(std::mt19937& random, int64_t mostElements) {
  constexpr std::array<int64_t, 12> kChoices = {1, 2, 3, 3, 4, 7, 16, 33, 70, 130, 1100, 4099};
  Extents extents;
  int64_t elements = 1;
  for (size_t attempts = random() % 6; attempts > 0; --attempts) {
    const int64_t extent = kChoices[random() % kChoices.size()];
    if (elements * extent > mostElements) continue;
    extents.push_back(extent);
    elements *= extent;
  }
  return extents;
}

/// Dense, or now and then transposed, padded, stepped, reversed or (if read only) broadcast.
struct RandomView {
  RandomView(std::mt19937& random, const Extents& extents, bool isReadOnly) {
    const bool isPlain = random() % 3 == 0;
    const auto sometimes = [&](unsigned odds) { return !isPlain && random() % odds == 0; };
    std::vector<size_t> order(extents.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (sometimes(3)) std::ranges::shuffle(order, random);
    for (const size_t axis : order) {
      if (isReadOnly && sometimes(3)) continue;
      if (sometimes(6)) ++capacity;
      const bool isReversed = isReadOnly && sometimes(8);
      strides[axis] = isReversed ? -capacity : capacity;
      if (isReversed) origin += capacity * (extents[axis] - 1);
      capacity *= extents[axis];
    }
    places = {origin};
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      std::vector<int64_t> refined;
      for (const int64_t place : places) {
        for (int64_t index = 0; index < extents[axis]; ++index) {
          refined.push_back(place + index * strides[axis]);
        }
      }
      places = std::move(refined);
    }
  }

  AxisArray strides{};
  int64_t origin = 0;
  int64_t capacity = 1;
  std::vector<int64_t> places;  ///< Of each element in its buffer, in row-major order.
};

}  // namespace rlx::testing
