#include "compiler/onnx/graph/short_extents.h"

#include <algorithm>

#include "compiler/ir/dims/formulas.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Value withShortExtents(Builder& b, Value x) {
  if (std::ranges::none_of(x.shape(), isUnwieldy)) return x;
  Shape shape = x.shape();
  for (Dim& extent : shape) {
    if (!isUnwieldy(extent)) continue;
    const Range range = extent.range();
    const ReadDims naming{{b.newSymbol({std::clamp<int64_t>(range.lower, 0, kMaxExtent - 1),
                                        std::clamp<int64_t>(range.upper, 1, kMaxExtent)})}};
    extent = b.addNodeWithoutResults(naming, {dimVector(b, {extent})}).as<ReadDims>()->symbols[0];
  }
  return reshape(b, x, shape);
}

Value concatMany(Builder& b, const Values& parts, int axis) {
  Values groups;
  Values group;
  Dim length = 0;
  for (const Value part : parts) {
    // A part of another rank is for `concat` to report.
    if (axis < part.rank()) length = length + part.dim(axis);
    group.push_back(part);
    if (group.size() < 2 || !isUnwieldy(length)) continue;
    groups.push_back(withShortExtents(b, concat(b, group, axis)));
    group.clear();
    length = 0;
  }
  if (groups.empty()) return concat(b, parts, axis);
  groups.insert(groups.end(), group.begin(), group.end());
  return concatMany(b, groups, axis);
}

}  // namespace rlx::compiler
