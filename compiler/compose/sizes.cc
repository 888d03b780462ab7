#include "compiler/compose/sizes.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Value asScalar(Builder& b, Value value, std::string_view what) {
  if (value.rank() == 0) return value;
  b.require(isEqual(value.count(), 1), text("{} has {{}} elements, not one", what),
            {value.count()});
  return reshape(b, value, {});
}

bool isReadAtRunTime(Dim dim) {
  return std::ranges::any_of(symbolsOf(dim), [](Dim symbol) { return symbol.range().lower < 0; });
}

Dim asExtent(Builder& b, Dim dim) {
  b.require(isAtMost(0, dim), "the size {} is negative", {dim});
  if (!dim.isConstant() && !isReadAtRunTime(dim)) return dim;
  b.require(isAtMost(dim, kMaxExtent), "the size {} is over the limit of 2^40", {dim});
  return clamp(dim, 0, kMaxExtent);
}

}  // namespace rlx::compiler
