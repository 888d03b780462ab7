// The inside of a Dim, for the few places that take one apart.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/dims/dim.h"

namespace rlx::compiler {

enum class AtomKind : uint8_t {
  Symbol,
  Multiply,  ///< Of polynomials too large to multiply out.
  FloorDivide,
  Modulo,
  Min,
  Max,
  Broadcast,  ///< Of two or more arguments.
  Equal,
  Less,
  Select,
};

/// What polynomials are over: a symbol, or a function of Dims that doesn't simplify.
struct Atom {
  AtomKind kind;
  std::vector<Dim> arguments;
  Range range;
  std::string name;  ///< Of a symbol.
  uint32_t id;
  int depth;
  DimContext::Tables* tables;
};

struct Term {
  int64_t coefficient;
  std::vector<const Atom*> factors;  ///< By ascending id, with repeats.
};

using Terms = std::vector<Term>;

struct Polynomial {
  Terms terms;  ///< Highest degree first, so a constant term is last.
  Range range;
  std::vector<Dim> symbols;
  uint32_t id;
};

Terms termsOf(Dim dim);
/// Sorts and merges the terms. Empty where a coefficient overflows.
std::optional<Dim> sumOf(Terms terms);
/// Empty where a coefficient overflows.
std::optional<Dim> scaledSum(Dim a, int64_t aScale, Dim b, int64_t bScale);
/// The quotient, where `divisor` divides `dividend` as a polynomial.
std::optional<Dim> exactQuotient(Dim dividend, Dim divisor);

/// The interned atom as a Dim, or a constant if its range has one value. An argument must be
/// non-constant.
Dim atomOf(AtomKind kind, std::vector<Dim> arguments, Range range);
/// The atom that `dim` consists of, if it is one of that kind.
const Atom* asAtom(Dim dim, AtomKind kind);

Range addRanges(Range a, Range b);
Range multiplyRanges(Range a, Range b);

}  // namespace rlx::compiler
