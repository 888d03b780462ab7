// What the thunks of products and of sliding windows share.
#pragma once

#include <initializer_list>

#include "kernels/cpu/dense/window.h"
#include "runtime/execution/thunk.h"
#include "schemas/dense_generated.h"

namespace rlx::runtime {

using WindowFields = flatbuffers::Vector<flatbuffers::Offset<fb::WindowAxis>>;

/// Refuses sizes whose product could overflow, before any is multiplied as an integer.
void requireModest(std::initializer_list<int64_t> factors);

inline int64_t lastExtent(const BoundOperand& operand) {
  return operand.shape[operand.rank - 1];
}

/// The kernels stay inside x and y whatever the output extents are.
cpu::Window bindWindow(Binder& binder, const WindowFields& fields, const BoundOperand& x,
                       const BoundOperand& y);

}  // namespace rlx::runtime
