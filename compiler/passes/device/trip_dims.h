// The Dims of a loop's body that change from trip to trip, as functions of the trip's number.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "compiler/ir/builder.h"
#include "compiler/ir/dims/formulas.h"

namespace rlx::compiler {

/// How a Dim moves from one trip to the next. One that rises or falls may also stay as it is.
enum class Trend : uint8_t { Steady, Rising, Falling, Unknown };

class TripDims {
 public:
  TripDims(DimContext& context, Dim maxTrips);

  /// Says that `symbol` is `first + trip * growth`. Neither changes, and `growth` isn't negative.
  void addLength(Dim symbol, Dim first, Dim growth);

  /// Whether it is written with a length.
  bool varies(Dim dim) const;
  bool varies(const Shape& shape) const;
  /// Whether the two are provably equal on every trip.
  bool agree(Dim a, Dim b) const { return at(a, trip_) == at(b, trip_); }
  Trend trendOf(Dim dim) const;

  /// Its value on that trip.
  Dim at(Dim dim, Dim trip) const;
  Dim atFirst(Dim dim) const { return at(dim, 0); }
  Dim atLast(Dim dim) const { return at(dim, lastTrip_); }
  /// A bound that no trip exceeds, and that is known before the loop; if there is a useful one.
  std::optional<Dim> greatest(Dim dim) const;

  /// Computes it as an int64 scalar from `trip`, which is one too. Throws CompileError where that
  /// could divide by zero.
  Value tensorOf(Builder& b, Dim dim, Value trip) const;

 private:
  struct Length {
    Dim first;
    Dim growth;
  };

  Dim trip_;
  Dim lastTrip_;
  std::unordered_map<Dim, Length, DimHash> lengths_;
  mutable std::unordered_map<Dim, Substitution, DimHash> substitutions_;  ///< By trip.
};

}  // namespace rlx::compiler
