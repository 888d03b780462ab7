// A program made ready to run: its steps, their registers and its constants.
#pragma once

#include <vector>

#include "kernels/cpu/elementwise/step.h"

namespace rlx::cpu {

/// Whether an output may be the same array as an input.
enum class Aliasing : uint8_t { None, InPlace };

/// One thread's scratch holds the registers, then a staging block for each operand, through which
/// its caller passes an operand that is not dense.
class Routine {
 public:
  /// Output k is left untouched if bit k of `unwrittenOutputs` is set.
  Routine(const Program& program, Isa isa, Aliasing aliasing, uint32_t unwrittenOutputs = 0);

  Isa isa() const { return isa_; }
  int inputCount() const { return inputCount_; }
  int operandCount() const { return operandCount_; }
  int elementSize(int operand) const { return elementSizes_[operand]; }
  int64_t stepCount() const { return static_cast<int64_t>(steps_.size()); }
  const Step& step(int64_t index) const { return steps_[index]; }
  /// The most elements that one call of `run` takes.
  int64_t blockElements() const { return blockElements_; }
  int64_t scratchBytes() const { return scratchBytes_; }
  std::byte* staging(std::byte* scratch, int operand) const { return scratch + staging_[operand]; }

  /// Sets all of `frame` but its operands.
  void prepare(Frame& frame, std::byte* scratch, InputSet varying) const {
    frame.bases[Frame::kRegisters] = scratch;
    // Steps only read this base.
    frame.bases[Frame::kConstants] =
        reinterpret_cast<std::byte*>(const_cast<ConstantGroup*>(constants_.data()));
    frame.varying = varying | kAlwaysVarying;
    frame.dividedByZero = false;
  }

  void run(Frame& frame, int64_t count) const {
    if (count <= kGroup) {
      for (const Step& step : steps_) step.function(step, frame, count);
      return;
    }
    for (const Step& step : steps_) {
      step.function(step, frame, step.result.varies(frame) ? count : kGroup);
    }
  }

 private:
  struct alignas(kScratchAlignment) ConstantGroup {
    std::array<std::byte, kGroup * sizeof(uint64_t)> bytes;
  };

  Location addConstant(uint64_t bits, int size);
  void layOutScratch(const std::vector<int>& registerSizes);

  std::vector<Step> steps_;
  std::vector<ConstantGroup> constants_;
  Isa isa_;
  int inputCount_;
  int operandCount_;
  int64_t blockElements_ = 0;
  int64_t scratchBytes_ = 0;
  std::array<int, Program::kMaxOperands> elementSizes_{};
  std::array<int64_t, Program::kMaxOperands> staging_{};
};

}  // namespace rlx::cpu
