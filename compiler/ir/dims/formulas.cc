#include "compiler/ir/dims/formulas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/dims/polynomial.h"

namespace rlx::compiler {
namespace {

/// Applies an atom's function to other arguments.
Dim applyAtom(AtomKind kind, const Shape& x) {
  switch (kind) {
    case AtomKind::Multiply: return product(x);
    case AtomKind::FloorDivide: return floorDivide(x[0], x[1]);
    case AtomKind::Modulo: return modulo(x[0], x[1]);
    case AtomKind::Min: return minOf(x[0], x[1]);
    case AtomKind::Max: return maxOf(x[0], x[1]);
    case AtomKind::Broadcast: return std::accumulate(x.begin(), x.end(), Dim(1), broadcastOf);
    case AtomKind::Equal: return isEqual(x[0], x[1]);
    case AtomKind::Less: return isLess(x[0], x[1]);
    case AtomKind::Select: return select(x[0], x[1], x[2]);
    case AtomKind::Symbol: break;
  }
  fail("internal error: a symbol has no arguments");
}

bool mayDivideByZero(Dim dim, std::unordered_set<const Atom*>& seen) {
  for (const Term& term : termsOf(dim)) {
    for (const Atom* atom : term.factors) {
      if (!seen.insert(atom).second) continue;
      const bool divides = atom->kind == AtomKind::FloorDivide || atom->kind == AtomKind::Modulo;
      if (divides && isEqual(atom->arguments[1], 0) != 0) return true;
      for (const Dim argument : atom->arguments) {
        if (mayDivideByZero(argument, seen)) return true;
      }
    }
  }
  return false;
}

double magnitudeOf(Range range) {
  return std::max(-static_cast<double>(range.lower), static_cast<double>(range.upper));
}

/// A magnitude of `scale` times a product of `degree` unbounded extents.
struct Growth {
  double scale = 0;
  size_t degree = 0;

  Growth operator*(Growth other) const { return {scale * other.scale, degree + other.degree}; }
};

class GrowthEstimator {
 public:
  explicit GrowthEstimator(int bits) : bits_(bits) {}

  /// For extents as large as they ordinarily get.
  double ordinaryMagnitude(Growth growth) const {
    // The bits of a product of so many extents. A model that counts in int32 expects fewer.
    constexpr std::array kWide = {0, 31, 40, 48, 52, 56, 64};
    constexpr std::array kNarrow = {0, 15, 20, 24, 27, 29, 32};
    const auto& table = bits_ == 64 ? kWide : kNarrow;
    return std::ldexp(growth.scale, table[std::min(growth.degree, table.size() - 1)]);
  }

  /// That of its largest term, scaled to cover the others.
  Growth of(Dim dim) {
    Growth largest;
    double total = 0;
    for (const Term& term : termsOf(dim)) {
      const Growth growth = of(term);
      total += ordinaryMagnitude(growth);
      largest = larger(largest, growth);
    }
    return {total / ordinaryMagnitude({1, largest.degree}), largest.degree};
  }

 private:
  Growth larger(Growth a, Growth b) const {
    return ordinaryMagnitude(a) < ordinaryMagnitude(b) ? b : a;
  }

  Growth of(const Term& term) {
    Growth growth{std::abs(static_cast<double>(term.coefficient))};
    for (size_t index = 0; index < term.factors.size(); ++index) {
      const Growth factor = of(*term.factors[index]);
      // Tensors are seldom cubes, so an extent's third power isn't limited by their size.
      const bool isCubed = index >= 2 && term.factors[index - 2] == term.factors[index];
      growth = growth * (isCubed ? Growth{ordinaryMagnitude(factor)} : factor);
    }
    return growth;
  }

  Growth of(const Atom& atom) {
    if (const auto known = growths_.find(&atom); known != growths_.end()) return known->second;
    Growth growth{1, 1};
    if (atom.kind == AtomKind::Multiply) {
      growth = of(atom.arguments[0]) * of(atom.arguments[1]);
    } else if (atom.kind == AtomKind::FloorDivide && atom.arguments[1].isConstant()) {
      growth = of(atom.arguments[0]) * Growth{1 / magnitudeOf(atom.arguments[1].range())};
    } else if (atom.kind == AtomKind::Min && atom.range.lower >= 0) {
      growth = std::min(of(atom.arguments[0]), of(atom.arguments[1]), [&](Growth a, Growth b) {
        return ordinaryMagnitude(a) < ordinaryMagnitude(b);
      });
    } else if (atom.kind != AtomKind::Symbol) {
      growth = {};
      for (const Dim argument : atom.arguments) growth = larger(growth, of(argument));
    }
    const double bound = magnitudeOf(atom.range);
    return growths_[&atom] = bound < ordinaryMagnitude(growth) ? Growth{bound} : growth;
  }

  int bits_;
  std::unordered_map<const Atom*, Growth> growths_;
};

}  // namespace

void Substitution::set(Dim symbol, Dim value) {
  values_[symbol] = value;
  results_.clear();
}

Dim Substitution::apply(Dim dim) {
  if (std::ranges::none_of(symbolsOf(dim), [&](Dim symbol) { return values_.contains(symbol); })) {
    return dim;
  }
  if (dim.isSymbol()) return values_.at(dim);
  if (const auto known = results_.find(dim); known != results_.end()) return known->second;
  Dim sum = 0;
  for (const Term& term : termsOf(dim)) {
    Dim value = term.coefficient;
    for (const Atom* factor : term.factors) {
      Shape arguments = factor->arguments;
      for (Dim& argument : arguments) argument = apply(argument);
      const bool isRebuilt = arguments != factor->arguments;
      value =
          value * (isRebuilt ? applyAtom(factor->kind, arguments) : apply(*sumOf({{1, {factor}}})));
    }
    sum = sum + value;
  }
  return results_[dim] = sum;
}

bool mayDivideByZero(Dim dim) {
  std::unordered_set<const Atom*> seen;
  return mayDivideByZero(dim, seen);
}

bool isUnwieldy(Dim dim) {
  constexpr size_t kMostSymbols = 32;
  constexpr size_t kMostTerms = 128;
  // Well under the limit of all formulas, so that one more operator can't reach that.
  constexpr int kMostDepth = 200;
  if (dim.isConstant()) return false;
  const Terms& terms = dim.polynomial()->terms;
  return symbolsOf(dim).size() > kMostSymbols || terms.size() > kMostTerms ||
         std::ranges::any_of(terms, [](const Term& term) {
           return std::ranges::any_of(term.factors,
                                      [](const Atom* atom) { return atom->depth > kMostDepth; });
         });
}

bool mayWrap(Dim dim, int bits) {
  const Range range = dim.range();
  const int64_t highest = kNoUpperBound >> (64 - bits);
  if (dim.isConstant()) return range.lower < -highest - 1 || range.upper > highest;
  if (range.lower >= -highest && range.upper < highest) return false;
  GrowthEstimator estimator(bits);
  // The comparison is written so that a magnitude beyond all doubles counts too.
  return !(estimator.ordinaryMagnitude(estimator.of(dim)) <= static_cast<double>(highest));
}

}  // namespace rlx::compiler
