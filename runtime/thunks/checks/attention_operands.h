// What the attention of every target requires of its operands.
#pragma once

#include "kernels/cpu/attention/attention.h"
#include "runtime/execution/thunk.h"
#include "schemas/attention_generated.h"

namespace rlx::runtime {

/// Floats of any types, as [batch, head, position, dense last axis]. The mask and the key rows
/// are the thunk's own.
struct AttentionOperands {
  BoundOperand q;
  BoundOperand k;
  BoundOperand v;
  BoundOperand y;
  cpu::AttentionShape shape;
  Address keyCount;  ///< Unset where every key takes part.
};

/// Also counts the flops.
AttentionOperands bindAttentionOperands(const fb::Attention& fields, Binder& binder);

}  // namespace rlx::runtime
