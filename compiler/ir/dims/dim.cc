// The functions of Dims beyond ring arithmetic, each with its simplifications.
#include "compiler/ir/dims/dim.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/dims/polynomial.h"

namespace rlx::compiler {
namespace {

constexpr Range kCondition{0, 1};

/// Rounds toward minus infinity. The divisor is positive.
int64_t floorQuotient(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

bool isNonNegative(Dim dim, int depth);

/// Tries to prove `dim` >= 0 by replacing the atom of one of its linear terms with a bound on it.
bool isNonNegativeThrough(Dim dim, const Term& term, int depth) {
  const Atom& atom = *term.factors.front();
  const int64_t scale = term.coefficient;
  const std::optional<Dim> rest = scaledSum(dim, 1, *sumOf({term}), -1);
  if (!rest) return false;
  const auto holdsWith = [&](Dim replacement, int64_t restScale) {
    const std::optional<Dim> sum = scaledSum(*rest, restScale, replacement, scale);
    return sum && isNonNegative(*sum, depth - 1);
  };
  const auto holds = [&](Dim replacement) { return holdsWith(replacement, 1); };
  switch (atom.kind) {
    case AtomKind::Min:
    case AtomKind::Max:
      if ((atom.kind == AtomKind::Min) == (scale < 0)) {
        return std::ranges::any_of(atom.arguments, holds);
      }
      return std::ranges::all_of(atom.arguments, holds);
    case AtomKind::Select: return holds(atom.arguments[1]) && holds(atom.arguments[2]);
    case AtomKind::FloorDivide: {
      // x - c + 1 <= c * floor(x / c) <= x
      const Dim divisor = atom.arguments[1];
      if (!divisor.isConstant()) return false;
      const int64_t slack = scale < 0 ? 0 : divisor.constant() - 1;
      const std::optional<Dim> bound = scaledSum(atom.arguments[0], 1, slack, -1);
      return bound && holdsWith(*bound, divisor.constant());
    }
    default: return false;
  }
}

bool isNonNegative(Dim dim, int depth) {
  if (dim.range().lower >= 0) return true;
  constexpr size_t kMaxSearchedTerms = 6;
  if (dim.range().upper < 0 || depth == 0) return false;
  const Terms& terms = dim.polynomial()->terms;
  return terms.size() <= kMaxSearchedTerms && std::ranges::any_of(terms, [&](const Term& term) {
           return term.factors.size() == 1 && isNonNegativeThrough(dim, term, depth);
         });
}

/// Whether a + gap <= b for all values of the symbols.
bool isProvablyBelow(Dim a, Dim b, int64_t gap) {
  if (__int128_t{a.range().upper} + gap <= b.range().lower) return true;
  if (a.isConstant() && b.isConstant()) return false;
  constexpr int kSearchDepth = 3;
  std::optional<Dim> slack = scaledSum(b, 1, a, -1);
  if (slack) slack = scaledSum(*slack, 1, gap, -1);
  return slack && isNonNegative(*slack, kSearchDepth);
}

/// The order of a commutative function's arguments: constants last.
bool comesFirst(Dim a, Dim b) {
  if (a.isConstant() || b.isConstant()) return !a.isConstant();
  return a.id() < b.id();
}

std::vector<Dim> inOrder(Dim a, Dim b) {
  return comesFirst(a, b) ? std::vector{a, b} : std::vector{b, a};
}

Range hull(Range a, Range b) {
  return {std::min(a.lower, b.lower), std::max(a.upper, b.upper)};
}

Dim floorDivideByConstant(Dim dividend, int64_t divisor) {
  if (dividend.isConstant()) return floorQuotient(dividend.constant(), divisor);
  Terms whole;
  Terms rest;
  int64_t common = divisor;
  int64_t remainder = 0;
  for (const Term& term : dividend.polynomial()->terms) {
    if (term.factors.empty()) {
      whole.push_back({floorQuotient(term.coefficient, divisor), {}});
      remainder = (term.coefficient % divisor + divisor) % divisor;
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
      common = std::gcd(common, term.coefficient % divisor);
    }
  }
  if (rest.empty()) return *sumOf(whole);
  for (Term& term : rest) term.coefficient /= common;
  remainder /= common;
  divisor /= common;

  const Dim variable = *sumOf(rest);
  const Atom* inner = asAtom(variable, AtomKind::FloorDivide);
  if (inner != nullptr && inner->arguments[1].isConstant() &&
      __int128_t{inner->arguments[1].constant()} * divisor < kMaxExtent) {
    const Dim innerDivisor = inner->arguments[1];
    return *sumOf(whole) +
           floorDivide(inner->arguments[0] + innerDivisor * remainder, innerDivisor * divisor);
  }
  const Dim numerator = variable + remainder;
  Range range = numerator.range();
  if (range.lower != kNoLowerBound) range.lower = floorQuotient(range.lower, divisor);
  if (range.upper != kNoUpperBound) range.upper = floorQuotient(range.upper, divisor);
  return *sumOf(whole) + atomOf(AtomKind::FloorDivide, {numerator, divisor}, range);
}

/// Whether `cut` is `whole` limited by a constant above 1. Where they broadcast together, then,
/// they are equal.
bool isCutOf(Dim cut, Dim whole) {
  const Atom* atom = asAtom(cut, AtomKind::Min);
  return atom != nullptr && atom->arguments[0] == whole && atom->arguments[1].range().lower > 1;
}

}  // namespace

Dim floorDivide(Dim a, Dim b) {
  if (b == 0) fail("a dimension is divided by zero");
  if (b == 1) return a;
  if (b.isConstant()) {
    if (b.constant() > 0) return floorDivideByConstant(a, b.constant());
    return floorDivide(-a, -b);
  }
  if (const std::optional<Dim> quotient = exactQuotient(a, b)) return *quotient;
  // A divisor of one term may still share its symbols with the dividend: 6n / 4n is 6 / 4.
  const Terms& terms = b.polynomial()->terms;
  if (terms.size() == 1 && terms[0].coefficient != 1) {
    if (const std::optional<Dim> part = exactQuotient(a, *sumOf({{1, terms[0].factors}}))) {
      return floorDivide(*part, terms[0].coefficient);
    }
  }
  const bool isNatural = a.range().lower >= 0 && b.range().lower >= 0;
  return atomOf(AtomKind::FloorDivide, {a, b}, isNatural ? Range{0, a.range().upper} : Range{});
}

Dim ceilDivide(Dim a, Dim b) {
  if (b.range().lower > 0 && a.range().upper < kMaxExtent * 2 && b.range().upper <= kMaxExtent) {
    return floorDivide(a + b - 1, b);
  }
  return -floorDivide(-a, b);
}

Dim truncatingDivide(Dim a, Dim b) {
  if (const std::optional<Dim> quotient = exactQuotient(a, b)) return *quotient;
  const Dim roundsDown = isEqual(isLess(a, 0), isLess(b, 0));
  if (roundsDown == 1) return floorDivide(a, b);
  return select(roundsDown, floorDivide(a, b), ceilDivide(a, b));
}

Dim modulo(Dim a, Dim b) {
  if (b == 0) fail("a dimension is divided by zero");
  if (a.isConstant() && b.isConstant()) return a - floorDivide(a, b) * b;
  if (exactQuotient(a, b)) return 0;
  if (b.range().lower < 0) return atomOf(AtomKind::Modulo, {a, b}, {});
  if (a.range().lower >= 0 && isProvablyBelow(a, b, 1)) return a;
  if (b.isConstant()) {
    Terms terms = termsOf(a);
    for (Term& term : terms) term.coefficient = modulo(term.coefficient, b).constant();
    a = *sumOf(std::move(terms));
    if (a.isConstant()) return a;
  }
  return atomOf(AtomKind::Modulo, {a, b}, {0, std::max<int64_t>(b.range().upper - 1, 1)});
}

Dim minOf(Dim a, Dim b) {
  if (isProvablyBelow(a, b, 0)) return a;
  if (isProvablyBelow(b, a, 0)) return b;
  return atomOf(
      AtomKind::Min, inOrder(a, b),
      {std::min(a.range().lower, b.range().lower), std::min(a.range().upper, b.range().upper)});
}

Dim maxOf(Dim a, Dim b) {
  if (isProvablyBelow(a, b, 0)) return b;
  if (isProvablyBelow(b, a, 0)) return a;
  return atomOf(
      AtomKind::Max, inOrder(a, b),
      {std::max(a.range().lower, b.range().lower), std::max(a.range().upper, b.range().upper)});
}

Dim clamp(Dim value, Dim lowest, Dim highest) {
  return minOf(maxOf(value, lowest), highest);
}

Dim broadcastOf(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  // An extent is never negative, whatever its range says.
  if (maxOf(a, 0) == b) return a;
  if (maxOf(b, 0) == a) return b;
  if (comesFirst(a, b)) std::swap(a, b);
  const auto isNeverOne = [](Dim dim) { return dim.range().lower > 1 || dim.range().upper < 1; };
  if (isNeverOne(a)) return a;
  if (isNeverOne(b)) return b;

  std::vector<Dim> members;
  for (const Dim side : {a, b}) {
    const Atom* atom = asAtom(side, AtomKind::Broadcast);
    for (const Dim member : atom != nullptr ? atom->arguments : std::vector{side}) {
      if (std::ranges::find(members, member) == members.end()) members.push_back(member);
    }
  }
  const std::vector<Dim> all = members;
  std::erase_if(members, [&](Dim member) {
    return std::ranges::any_of(all, [&](Dim other) { return isCutOf(member, other); });
  });
  if (members.size() == 1) return members.front();
  std::ranges::sort(members, {}, &Dim::id);
  return atomOf(AtomKind::Broadcast, std::move(members), hull(a.range(), b.range()));
}

Dim isEqual(Dim a, Dim b) {
  if (a == b) return 1;
  if (isProvablyBelow(a, b, 1) || isProvablyBelow(b, a, 1)) return 0;
  return atomOf(AtomKind::Equal, inOrder(a, b), kCondition);
}

Dim isLess(Dim a, Dim b) {
  if (isProvablyBelow(a, b, 1)) return 1;
  if (isProvablyBelow(b, a, 0)) return 0;
  return atomOf(AtomKind::Less, {a, b}, kCondition);
}

Dim isAtMost(Dim a, Dim b) {
  return negation(isLess(b, a));
}

Dim negation(Dim condition) {
  return Dim(1) - condition;
}

Dim both(Dim a, Dim b) {
  return select(a, b, 0);
}

Dim either(Dim a, Dim b) {
  return select(a, 1, b);
}

Dim select(Dim condition, Dim whenTrue, Dim whenFalse) {
  if (condition.isConstant()) return condition != 0 ? whenTrue : whenFalse;
  if (whenTrue == whenFalse) return whenTrue;
  if (whenTrue == 1 && whenFalse == 0) return condition;
  // Where two things are equal, it doesn't matter which of them is chosen.
  const Atom* equality = asAtom(condition, AtomKind::Equal);
  if (equality != nullptr && !(whenTrue.isConstant() && whenFalse.isConstant()) &&
      equality->arguments == inOrder(whenTrue, whenFalse)) {
    return whenFalse;
  }
  return atomOf(AtomKind::Select, {condition, whenTrue, whenFalse},
                hull(whenTrue.range(), whenFalse.range()));
}

Dim product(std::span<const Dim> dims) {
  if (std::ranges::find(dims, Dim(0)) != dims.end()) return 0;
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

Shape shapeOf(std::span<const int64_t> extents) {
  return {extents.begin(), extents.end()};
}

std::optional<std::vector<int64_t>> constantsOf(std::span<const Dim> dims) {
  std::vector<int64_t> constants;
  for (const Dim dim : dims) {
    if (!dim.isConstant()) return {};
    constants.push_back(dim.constant());
  }
  return constants;
}

}  // namespace rlx::compiler
