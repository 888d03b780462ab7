// Questions about the whole formula of a Dim, and its rewriting. Formulas share their parts, so
// each of these visits a part once.
#pragma once

#include <unordered_map>

#include "compiler/ir/dims/dim.h"

namespace rlx::compiler {

/// Writes Dims with other values in the place of some symbols.
class Substitution {
 public:
  /// `value` is taken as it is, whatever symbols it has.
  void set(Dim symbol, Dim value);
  /// Throws CompileError where the result overflows or divides by zero.
  Dim apply(Dim dim);

 private:
  std::unordered_map<Dim, Dim, DimHash> values_;
  std::unordered_map<Dim, Dim, DimHash> results_;
};

bool mayDivideByZero(Dim dim);

/// Whether it is so long or so deep that building on it would take more than linear time.
bool isUnwieldy(Dim dim);

/// Whether it can leave a signed integer of 32 or 64 bits for inputs of ordinary sizes, as a hash
/// of them does. A count of their elements can't, although its range may not show that.
bool mayWrap(Dim dim, int bits);

}  // namespace rlx::compiler
