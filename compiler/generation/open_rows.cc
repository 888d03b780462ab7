#include "compiler/generation/open_rows.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/selection.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

OpenRows::OpenRows(const Task& task, Value isOpen, bool mayDropRows)
    : b_(task.b),
      isOpen_(isOpen),
      mayBeFewer_(mayDropRows && !task.isOnDevice && task.decoder.takesAnyBatch() &&
                  isOpen.dim(0) != 1) {
  const Dim batch = isOpen.dim(0);
  if (!mayBeFewer_) {
    numbers_ = unsqueeze(b_, iota(b_, batch), 1);
    return;
  }
  // The bound leaves room for the beams, so that a model's own products of sizes still simplify.
  const int64_t most = std::min(batch.range().upper, int64_t{1} << 32);
  const Dim count = b_.graph().dims()->symbol("open_rows", {1, most});
  numbers_ = reshape(b_, b_.add(NonZero{count}, {squeeze(b_, isOpen, 1)}), {count, 1});
}

Value OpenRows::pick(Value all) const {
  return all && mayBeFewer_ ? gather(b_, all, squeeze(b_, numbers_, 1), 0) : all;
}

Value OpenRows::put(Value all, Value own) const {
  if (!all) return all;
  if (mayBeFewer_) return scatterTuples(b_, all, numbers_, own, ScatterMode::Replace);
  Shape column(all.rank(), 1);
  column.front() = all.dim(0);
  return where(b_, reshape(b_, isOpen_, column), own, all);
}

}  // namespace rlx::compiler
