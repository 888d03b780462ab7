// Interning and ring arithmetic of Dims.
#include "compiler/ir/dims/polynomial.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler {

struct DimContext::Tables {
  using Key = std::vector<int64_t>;

  std::deque<Atom> atoms;
  std::deque<Polynomial> polynomials;
  std::map<Key, const Atom*> atomsByKey;
  std::map<Key, const Polynomial*> polynomialsByKey;
  int unnamedSymbols = 0;
};

namespace {

constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxDegree = 24;
constexpr int kMaxAtomDepth = 500;

int64_t saturate(__int128_t value) {
  return static_cast<int64_t>(std::clamp<__int128_t>(value, kNoLowerBound, kNoUpperBound));
}

/// An absent bound absorbs any factor but 0.
int64_t multiplyBounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  const auto isAbsent = [](int64_t bound) {
    return bound == kNoLowerBound || bound == kNoUpperBound;
  };
  if (isAbsent(a) || isAbsent(b)) return (a < 0) == (b < 0) ? kNoUpperBound : kNoLowerBound;
  return saturate(__int128_t{a} * b);
}

bool byId(const Atom* a, const Atom* b) {
  return a->id < b->id;
}

/// Graded lexicographic order, which multiplication preserves, as long division needs.
bool precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, byId);
}

Range rangeOf(const Terms& terms) {
  Range total{0, 0};
  for (const Term& term : terms) {
    Range range{term.coefficient, term.coefficient};
    for (const Atom* factor : term.factors) range = multiplyRanges(range, factor->range);
    total = addRanges(total, range);
  }
  return total;
}

Dim dimOf(const Atom* atom) {
  return *sumOf({{1, {atom}}});
}

std::vector<Dim> collectSymbols(const Terms& terms) {
  std::vector<Dim> symbols;
  for (const Term& term : terms) {
    for (const Atom* factor : term.factors) {
      if (factor->kind == AtomKind::Symbol) symbols.push_back(dimOf(factor));
      for (const Dim argument : factor->arguments) {
        std::ranges::copy(symbolsOf(argument), std::back_inserter(symbols));
      }
    }
  }
  std::ranges::sort(symbols, {}, &Dim::id);
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

Dim intern(Terms terms) {
  DimContext::Tables& tables = *terms.front().factors.front()->tables;
  DimContext::Tables::Key key;
  for (const Term& term : terms) {
    key.push_back(term.coefficient);
    key.push_back(std::ssize(term.factors));
    for (const Atom* factor : term.factors) key.push_back(factor->id);
  }
  const auto [entry, isNew] = tables.polynomialsByKey.try_emplace(std::move(key));
  if (isNew) {
    const Range range = rangeOf(terms);
    const auto id = static_cast<uint32_t>(tables.polynomials.size());
    Polynomial& polynomial = tables.polynomials.emplace_back(std::move(terms), range);
    polynomial.id = id;
    entry->second = &polynomial;
    polynomial.symbols = collectSymbols(polynomial.terms);
  }
  return Dim(*entry->second);
}

std::optional<Terms> multiplyTerms(const Terms& a, const Terms& b) {
  Terms terms;
  for (const Term& left : a) {
    for (const Term& right : b) {
      Term& term = terms.emplace_back();
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient)) return {};
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), byId);
    }
  }
  return terms;
}

Dim orOverflow(std::optional<Dim> result) {
  if (!result) fail("a dimension overflows 64 bits");
  return *result;
}

}  // namespace

DimContext::DimContext() : tables_(std::make_unique<Tables>()) {}
DimContext::~DimContext() = default;

Dim DimContext::symbol(std::string name, Range range) {
  if (name.empty()) name = compiler::text("?{}", tables_->unnamedSymbols++);
  const auto id = static_cast<uint32_t>(tables_->atoms.size());
  return dimOf(&tables_->atoms.emplace_back(
      Atom{AtomKind::Symbol, {}, range, std::move(name), id, 0, tables_.get()}));
}

bool Dim::isSymbol() const {
  return asAtom(*this, AtomKind::Symbol) != nullptr;
}

Range Dim::range() const {
  return isConstant() ? Range{constant_, constant_} : polynomial_->range;
}

uint32_t Dim::id() const {
  return polynomial_->id;
}

std::span<const Dim> symbolsOf(Dim dim) {
  if (dim.isConstant()) return {};
  return dim.polynomial()->symbols;
}

Range addRanges(Range a, Range b) {
  const bool lowerAbsent = a.lower == kNoLowerBound || b.lower == kNoLowerBound;
  const bool upperAbsent = a.upper == kNoUpperBound || b.upper == kNoUpperBound;
  return {lowerAbsent ? kNoLowerBound : saturate(__int128_t{a.lower} + b.lower),
          upperAbsent ? kNoUpperBound : saturate(__int128_t{a.upper} + b.upper)};
}

Range multiplyRanges(Range a, Range b) {
  const auto [lower, upper] =
      std::minmax({multiplyBounds(a.lower, b.lower), multiplyBounds(a.lower, b.upper),
                   multiplyBounds(a.upper, b.lower), multiplyBounds(a.upper, b.upper)});
  return {lower, upper};
}

Terms termsOf(Dim dim) {
  if (!dim.isConstant()) return dim.polynomial()->terms;
  if (dim == 0) return {};
  return {{dim.constant(), {}}};
}

std::optional<Dim> sumOf(Terms terms) {
  std::ranges::stable_sort(terms, precedes);
  Terms merged;
  for (Term& term : terms) {
    if (merged.empty() || merged.back().factors != term.factors) {
      merged.push_back(std::move(term));
    } else if (__builtin_add_overflow(merged.back().coefficient, term.coefficient,
                                      &merged.back().coefficient)) {
      return {};
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return Dim(0);
  if (merged.front().factors.empty()) return Dim(merged.front().coefficient);
  return intern(std::move(merged));
}

std::optional<Dim> scaledSum(Dim a, int64_t aScale, Dim b, int64_t bScale) {
  if (a.isConstant() && b.isConstant()) {
    const __int128_t sum = __int128_t{a.constant()} * aScale + __int128_t{b.constant()} * bScale;
    if (sum != saturate(sum)) return {};
    return Dim(static_cast<int64_t>(sum));
  }
  std::optional<Terms> left = multiplyTerms(termsOf(a), termsOf(aScale));
  const std::optional<Terms> right = multiplyTerms(termsOf(b), termsOf(bScale));
  if (!left || !right) return {};
  left->insert(left->end(), right->begin(), right->end());
  return sumOf(std::move(*left));
}

std::optional<Dim> exactQuotient(Dim dividend, Dim divisor) {
  if (divisor == 0) return {};
  const Terms divisorTerms = termsOf(divisor);
  const Term& leading = divisorTerms.front();
  Terms quotient;
  while (dividend != 0) {
    const Term first = termsOf(dividend).front();
    if (quotient.size() > kMaxTerms || first.coefficient == kNoLowerBound ||
        first.coefficient % leading.coefficient != 0 ||
        !std::ranges::includes(first.factors, leading.factors, byId)) {
      return {};
    }
    Term& step = quotient.emplace_back(first.coefficient / leading.coefficient);
    std::ranges::set_difference(first.factors, leading.factors, std::back_inserter(step.factors),
                                byId);
    const std::optional<Terms> taken = multiplyTerms({step}, divisorTerms);
    const std::optional<Dim> takenSum = taken ? sumOf(*taken) : std::nullopt;
    const std::optional<Dim> rest = takenSum ? scaledSum(dividend, 1, *takenSum, -1) : std::nullopt;
    if (!rest) return {};
    dividend = *rest;
  }
  return sumOf(std::move(quotient));
}

Dim atomOf(AtomKind kind, std::vector<Dim> arguments, Range range) {
  if (range.lower == range.upper) return range.lower;
  DimContext::Tables* tables = nullptr;
  DimContext::Tables::Key key = {static_cast<int64_t>(kind)};
  int depth = 0;
  for (const Dim argument : arguments) {
    key.push_back(argument.isConstant() ? 0 : 1);
    key.push_back(argument.isConstant() ? argument.constant() : argument.id());
    if (argument.isConstant()) continue;
    for (const Term& term : argument.polynomial()->terms) {
      for (const Atom* factor : term.factors) {
        tables = factor->tables;
        depth = std::max(depth, factor->depth + 1);
      }
    }
  }
  if (depth > kMaxAtomDepth) {
    fail("a dimension's formula is nested over {} deep\n  fix the input dimensions with --dim",
         kMaxAtomDepth);
  }
  const auto [entry, isNew] = tables->atomsByKey.try_emplace(std::move(key));
  if (isNew) {
    const auto id = static_cast<uint32_t>(tables->atoms.size());
    entry->second =
        &tables->atoms.emplace_back(Atom{kind, std::move(arguments), range, {}, id, depth, tables});
  }
  return dimOf(entry->second);
}

const Atom* asAtom(Dim dim, AtomKind kind) {
  if (dim.isConstant()) return nullptr;
  const Terms& terms = dim.polynomial()->terms;
  if (terms.size() != 1 || terms[0].coefficient != 1 || terms[0].factors.size() != 1)
    return nullptr;
  return terms[0].factors[0]->kind == kind ? terms[0].factors[0] : nullptr;
}

Dim operator+(Dim a, Dim b) {
  if (a == 0) return b;
  if (b == 0) return a;
  return orOverflow(scaledSum(a, 1, b, 1));
}

Dim operator-(Dim a, Dim b) {
  return orOverflow(scaledSum(a, 1, b, -1));
}

Dim operator-(Dim a) {
  return Dim(0) - a;
}

Dim operator*(Dim a, Dim b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (b.isConstant()) return orOverflow(scaledSum(a, b.constant(), 0, 0));
  if (a.isConstant()) return b * a;
  const Terms& left = a.polynomial()->terms;
  const Terms& right = b.polynomial()->terms;
  if (left.size() * right.size() > kMaxTerms ||
      left[0].factors.size() + right[0].factors.size() > kMaxDegree) {
    if (b.id() < a.id()) std::swap(a, b);
    return atomOf(AtomKind::Multiply, {a, b}, multiplyRanges(a.range(), b.range()));
  }
  const std::optional<Terms> terms = multiplyTerms(left, right);
  return orOverflow(terms ? sumOf(*terms) : std::nullopt);
}

}  // namespace rlx::compiler
