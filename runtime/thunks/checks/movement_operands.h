// What copies, and the tensors that sizes alone define, require of their operands on every target.
#pragma once

#include <span>

#include "runtime/execution/thunk.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

struct CopyOperands {
  Address source;
  AxisArray sourceStrides;  ///< Over the target's shape.
  BoundOperand target;
};

inline CopyOperands bindCopyOperands(const fb::Copy& fields, Binder& binder) {
  const BoundOperand source = binder.input(fields.source());
  const BoundOperand target = binder.output(fields.target());
  require(elementSize(source.type) == elementSize(target.type), "elements of one size");
  return {source.address, source.broadcastStrides(target.extents()), target};
}

inline BoundOperand bindTarget(const fb::Iota& fields, Binder& binder) {
  const BoundOperand target = binder.denseOutput(fields.target());
  require(target.type == ElementType::Int64, "an int64 target");
  return target;
}

/// Also fills `values`, which has room for all of the thunk's.
inline BoundOperand bindTarget(const fb::WriteDims& fields, Binder& binder,
                               std::span<int64_t> values) {
  const BoundOperand target = binder.denseOutput(fields.target());
  require(target.count == std::ssize(values), "an element for each value");
  for (uint32_t index = 0; index < values.size(); ++index) {
    values[index] = binder.value(fields.values()->Get(index));
  }
  return target;
}

}  // namespace rlx::runtime
