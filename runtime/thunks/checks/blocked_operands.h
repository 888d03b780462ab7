// What the thunks over blocked matrices require of their operands, on every target.
#pragma once

#include "kernels/cpu/blocked/layout.h"
#include "runtime/execution/thunk.h"
#include "schemas/blocked_generated.h"

namespace rlx::runtime {

struct BoundBlockedMatrix {
  BoundBlockedMatrix() = default;
  BoundBlockedMatrix(const fb::BlockedMatrix& fields, Binder& binder);

  cpu::BlockedLayout layout;
  Address address;
};

/// a and y have one type, which is the thunk's to check. The weights have fewer than 32 bits.
struct BlockedProductOperands {
  BlockedProductOperands(const fb::BlockedMatMul& fields, Binder& binder);

  BoundOperand a;
  BoundBlockedMatrix b;
  BoundOperand y;
  int64_t rows;
};

/// Dense int64 indices, and a dense float32 row of y for each.
struct GatherColumnsOperands {
  GatherColumnsOperands() = default;
  GatherColumnsOperands(const fb::GatherColumns& fields, Binder& binder);

  BoundBlockedMatrix matrix;
  Address indices;
  int64_t count = 0;
  Address y;
};

}  // namespace rlx::runtime
