// The one mask program that a device's attention takes. See kernels/cuda/ordered_mask.h.
#pragma once

#include <array>

#include "kernels/cuda/ordered_mask.h"
#include "runtime/thunks/checks/attention_operands.h"
#include "runtime/thunks/program.h"

namespace rlx::runtime {

/// (bounds, marks, shown, hidden) -> bounds < marks ? hidden : shown
inline Program orderedMaskProgram() {
  using enum ElementType;
  return {.inputs = {Int64, Int64, Float32, Float32},
          .instructions = {{Function::Less, Bool, {0, 1}}, {Function::Select, Float32, {4, 3, 2}}},
          .outputs = {5}};
}

class BoundOrderedMask {
 public:
  /// For an attention that has a mask program.
  BoundOrderedMask(const fb::Attention& fields, const cpu::AttentionShape& shape, Binder& binder) {
    require(readProgram(*fields.maskProgram()) == orderedMaskProgram() &&
                fields.maskInputs()->size() == addresses_.size(),
            "a mask that the device's attention takes");
    const auto bindLine = [&]<typename T>(uint32_t index, cuda::MaskLine<T>& line) {
      const BoundOperand input = binder.input(fields.maskInputs()->Get(index));
      require(input.type == orderedMaskProgram().inputs[index], "the types of a mask's operands");
      const bool isByQuery = index == 0;
      const AxisArray strides = input.broadcastStrides(std::array<int64_t, 4>{
          shape.batch, shape.heads, isByQuery ? shape.queries : 1, isByQuery ? 1 : shape.keys});
      line = {nullptr, strides[0], strides[1], strides[isByQuery ? 2 : 3]};
      addresses_[index] = input.address;
    };
    bindLine(0, mask_.bounds);
    bindLine(1, mask_.marks);
    bindLine(2, mask_.shown);
    bindLine(3, mask_.hidden);
  }

  /// With the addresses of this run.
  cuda::OrderedMask resolve() const {
    cuda::OrderedMask mask = mask_;
    mask.bounds.data = addresses_[0].get<int64_t>();
    mask.marks.data = addresses_[1].get<int64_t>();
    mask.shown.data = addresses_[2].get<float>();
    mask.hidden.data = addresses_[3].get<float>();
    return mask;
  }

 private:
  cuda::OrderedMask mask_;
  std::array<Address, 4> addresses_;
};

}  // namespace rlx::runtime
