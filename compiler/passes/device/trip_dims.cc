#include "compiler/passes/device/trip_dims.h"

#include <algorithm>
#include <numeric>

#include "compiler/error.h"
#include "compiler/ir/dims/polynomial.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {
namespace {

Dim dimOf(const Atom* atom) {
  return *sumOf({{1, {atom}}});
}

bool uses(Dim dim, Dim symbol) {
  return std::ranges::count(symbolsOf(dim), symbol) > 0;
}

Trend reversed(Trend trend) {
  if (trend == Trend::Rising) return Trend::Falling;
  return trend == Trend::Falling ? Trend::Rising : trend;
}

/// Of a function that never falls as either of two arguments rises.
Trend joined(Trend a, Trend b) {
  if (a == Trend::Steady || a == b) return b;
  return b == Trend::Steady ? a : Trend::Unknown;
}

/// Finds the trends of Dims that are written with the trip's number.
class TrendFinder {
 public:
  explicit TrendFinder(Dim trip) : trip_(trip) {}

  Trend of(Dim dim) {
    if (!uses(dim, trip_)) return Trend::Steady;
    if (const auto known = trends_.find(dim); known != trends_.end()) return known->second;
    Trend trend = Trend::Steady;
    for (const Term& term : termsOf(dim)) trend = joined(trend, ofTerm(term));
    return trends_[dim] = trend;
  }

 private:
  Trend ofTerm(const Term& term) {
    Trend trend = Trend::Steady;
    bool mayChangeSign = false;
    for (const Atom* factor : term.factors) {
      if (uses(dimOf(factor), trip_)) trend = joined(trend, ofAtom(*factor));
      mayChangeSign = mayChangeSign || factor->range.lower < 0;
    }
    if (trend != Trend::Steady && term.factors.size() > 1 && mayChangeSign) return Trend::Unknown;
    return term.coefficient < 0 ? reversed(trend) : trend;
  }

  Trend ofAtom(const Atom& atom) {
    const Shape& x = atom.arguments;
    switch (atom.kind) {
      case AtomKind::Symbol: return Trend::Rising;
      case AtomKind::Min:
      case AtomKind::Max: return joined(of(x[0]), of(x[1]));
      case AtomKind::FloorDivide:
        return of(x[1]) == Trend::Steady && x[1].range().lower >= 0 ? of(x[0]) : Trend::Unknown;
      case AtomKind::Less: return of(x[1] - x[0]);
      case AtomKind::Equal:
        return of(x[1] - x[0]) == Trend::Steady ? Trend::Steady : Trend::Unknown;
      case AtomKind::Select: {
        const Trend sides = joined(of(x[1]), of(x[2]));
        if (of(x[0]) == Trend::Steady) return sides;
        return x[1].range().lower >= x[2].range().upper ? joined(of(x[0]), sides) : Trend::Unknown;
      }
      default: return Trend::Unknown;
    }
  }

  Dim trip_;
  std::unordered_map<Dim, Trend, DimHash> trends_;
};

/// Spells Dims that are written with the trip's number as arithmetic on scalars.
class Speller {
 public:
  Speller(Builder& b, Dim trip, Value tensor) : b_(b), trip_(trip), values_{{trip, tensor}} {}

  Value spell(Dim dim) {
    if (!uses(dim, trip_)) return dimScalar(b_, dim);
    if (const auto known = values_.find(dim); known != values_.end()) return known->second;
    Dim steady = 0;
    Value sum = dimScalar(b_, 0);
    for (const Term& term : termsOf(dim)) {
      Dim scale = term.coefficient;
      Value varying;
      for (const Atom* factor : term.factors) {
        if (!uses(dimOf(factor), trip_)) {
          scale = scale * dimOf(factor);
        } else {
          varying = varying ? multiply(b_, varying, spellAtom(*factor)) : spellAtom(*factor);
        }
      }
      if (varying) {
        sum = add(b_, sum, multiply(b_, varying, dimScalar(b_, scale)));
      } else {
        steady = steady + scale;
      }
    }
    return values_[dim] = add(b_, sum, dimScalar(b_, steady));
  }

 private:
  Value spellAtom(const Atom& atom) {
    Values x;
    for (const Dim argument : atom.arguments) x.push_back(spell(argument));
    const auto asNumber = [&](Value flag) { return cast(b_, flag, ElementType::Int64); };
    switch (atom.kind) {
      case AtomKind::Symbol: return values_.at(trip_);
      case AtomKind::Multiply: return multiply(b_, x[0], x[1]);
      case AtomKind::FloorDivide: return divide(b_, subtract(b_, x[0], remainder(atom, x)), x[1]);
      case AtomKind::Modulo: return remainder(atom, x);
      case AtomKind::Min: return minimum(b_, x[0], x[1]);
      case AtomKind::Max: return maximum(b_, x[0], x[1]);
      case AtomKind::Equal: return asNumber(equal(b_, x[0], x[1]));
      case AtomKind::Less: return asNumber(less(b_, x[0], x[1]));
      case AtomKind::Select: return where(b_, cast(b_, x[0], ElementType::Bool), x[1], x[2]);
      case AtomKind::Broadcast: break;
    }
    const Value one = dimScalar(b_, 1);
    return std::accumulate(x.begin(), x.end(), one, [&](Value extent, Value other) {
      return where(b_, equal(b_, extent, one), other, extent);
    });
  }

  /// Tensors compute both sides of a selection, and the one not taken may divide by zero.
  Value remainder(const Atom& atom, const Values& x) {
    if (isEqual(atom.arguments[1], 0) != 0) fail("it divides a length by what may be zero");
    return applyFunction(b_, Function::Modulo, x);
  }

  Builder& b_;
  Dim trip_;
  std::unordered_map<Dim, Value, DimHash> values_;
};

}  // namespace

TripDims::TripDims(DimContext& context, Dim maxTrips)
    : trip_(context.symbol("trip")), lastTrip_(maxTrips - 1) {}

void TripDims::addLength(Dim symbol, Dim first, Dim growth) {
  lengths_.try_emplace(symbol, first, growth);
  substitutions_.clear();
}

bool TripDims::varies(Dim dim) const {
  return std::ranges::any_of(symbolsOf(dim), [&](Dim symbol) { return lengths_.contains(symbol); });
}

bool TripDims::varies(const Shape& shape) const {
  return std::ranges::any_of(shape, [&](Dim extent) { return varies(extent); });
}

Trend TripDims::trendOf(Dim dim) const {
  return TrendFinder(trip_).of(at(dim, trip_));
}

Dim TripDims::at(Dim dim, Dim trip) const {
  if (!varies(dim)) return dim;
  const auto [entry, isNew] = substitutions_.try_emplace(trip);
  if (isNew) {
    for (const auto& [symbol, length] : lengths_) {
      entry->second.set(symbol, length.first + trip * length.growth);
    }
  }
  return entry->second.apply(dim);
}

std::optional<Dim> TripDims::greatest(Dim dim) const {
  switch (trendOf(dim)) {
    case Trend::Rising: return atLast(dim);
    case Trend::Steady:
    case Trend::Falling: return atFirst(dim);
    case Trend::Unknown: break;
  }
  // A larger bound says only that the extent has none.
  constexpr int64_t kModestBound = int64_t{1} << 16;
  if (dim.range().upper > kModestBound) return {};
  return dim.range().upper;
}

Value TripDims::tensorOf(Builder& b, Dim dim, Value trip) const {
  return Speller(b, trip_, trip).spell(at(dim, trip_));
}

}  // namespace rlx::compiler
