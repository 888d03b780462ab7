// What the attention of every target requires of its operands.
#pragma once

#include "runtime/execution/thunk.h"
#include "schemas/attention_generated.h"

namespace rlx::runtime {

/// The address is left empty where every key takes part.
inline Address bindKeyCount(const fb::Attention& fields, Binder& binder) {
  if (fields.keyCount() == nullptr) return {};
  const BoundOperand count = binder.input(fields.keyCount());
  require(count.type == ElementType::Int64 && count.count == 1, "one int64 as the key count");
  return count.address;
}

}  // namespace rlx::runtime
