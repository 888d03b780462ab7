// What is known of integers before a run: between which Dims they lie, and how one follows from
// another. Each value is looked at once, when it is first asked about.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Of every element of a tensor.
struct Bounds {
  Dim lowest = kNoLowerBound;
  Dim highest = kNoUpperBound;

  /// Whether that is provable.
  bool isWithin(Dim least, Dim most) const {
    return isAtMost(least, lowest) == 1 && isAtMost(highest, most) == 1;
  }
};

/// offset + scale * variable, wrapped to the type of the value that it describes.
struct Linear {
  Value variable;  ///< Null where the scale is 0.
  Dim scale = 0;
  Dim offset = 0;
};

/// Whether it is small enough that a sum of a few such Dims can't overflow.
bool isModest(Dim dim);

/// For the values of one graph, which may still be growing.
class IndexRanges {
 public:
  IndexRanges() = default;
  /// Also knows which Dims every run of `checked` requires to fit int32.
  explicit IndexRanges(const Graph& checked);

  // These must come before anything is asked that depends on the value.
  void assume(Value value, Bounds bounds) { bounds_[value.id()] = bounds; }
  void assumeTrip(Value trip, Dim maxTrips);

  Bounds boundsOf(Value value) { return boundsOf(value, 0); }
  /// Before it is wrapped. Empty where the formula overflows, or the scale has no known sign.
  std::optional<Bounds> boundsOf(const Linear& linear);
  /// Of an int32 or int64 value that has one element. At worst the variable is that value.
  Linear linearOf(Value value) { return linearOf(value, 0); }
  /// Whether the type provably holds every number within the bounds.
  bool fits(const Bounds& bounds, ElementType element) const;

 private:
  Bounds boundsOf(Value value, int depth);
  std::optional<Bounds> boundsOfResult(const Node& node, int depth);
  std::optional<Bounds> boundsOfFunction(const Node& node, int depth);
  Linear linearOf(Value value, int depth);
  std::optional<Linear> linearOfResult(const Node& node, int depth);

  std::unordered_map<uint32_t, Bounds> bounds_;
  std::unordered_map<uint32_t, Linear> linears_;
  Shape narrowDims_;
};

}  // namespace rlx::compiler
