#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "compiler/ir/dims/dim.h"
#include "schemas/plan_generated.h"

namespace rlx::compiler {

/// Turns Dims into a plan's expressions, each once.
class ExpressionTable {
 public:
  uint32_t expression(Dim dim);
  /// The index of a Dim that is a symbol.
  uint32_t symbol(Dim dim);
  /// Whether any expression so far depends on that symbol.
  bool uses(Dim symbol) const { return expressionsByDim_.contains(symbol); }

  const std::vector<fb::Expression>& expressions() const { return expressions_; }
  const Shape& symbols() const { return symbols_; }

 private:
  uint32_t add(fb::Operation operation, std::array<uint32_t, 3> arguments, int64_t value = 0);
  uint32_t addPolynomial(Dim dim);
  uint32_t addAtom(const Atom& atom);

  std::vector<fb::Expression> expressions_;
  std::map<std::array<int64_t, 5>, uint32_t> expressionsByContent_;
  std::unordered_map<Dim, uint32_t, DimHash> expressionsByDim_;
  Shape symbols_;
  std::unordered_map<Dim, uint32_t, DimHash> symbolIndices_;
};

}  // namespace rlx::compiler
