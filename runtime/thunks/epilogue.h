#pragma once

#include <array>
#include <optional>

#include "kernels/cpu/dense/epilogue.h"
#include "kernels/cpu/elementwise/elementwise.h"
#include "kernels/native_frame.h"
#include "runtime/execution/thunk.h"
#include "schemas/dense_generated.h"

namespace rlx::runtime {

/// The part of a matmul's or convolution's thunk that serves its optional epilogue.
class BoundEpilogue {
 public:
  BoundEpilogue(const fb::Epilogue* fields, const Loader& loader);

  /// Asks for the scratch of the thunk's kernel as well as its own.
  void bind(Binder& binder, const BoundOperand& y, int64_t kernelScratchBytes,
            ElementType residualType = ElementType::Float32);
  /// Where the scratch that `bind` asked for ends.
  int64_t scratchEnd() const { return scratchEnd_; }

  /// Valid for one run.
  const cpu::Epilogue& resolve(const cpu::Context& context) {
    epilogue_.bias = bias_.getOrNull<float>();
    epilogue_.residual = residual_.getOrNull<float>();
    scratch_ = context.scratch;
    if (entry_ != nullptr) executor_.hasRunNativeCode = true;
    return epilogue_;
  }

  /// Does what the resolved epilogue's `finish` does, to a block of y that lies at `block`.
  void runProgram(float* block, int64_t rowStride, cpu::IndexRange rows, cpu::IndexRange columns,
                  int worker) const;

 private:
  struct Matrix {
    Address address;
    int64_t rowStride = 0;
    int64_t columnStride = 1;
  };

  void bindProgram(Binder& binder, const BoundOperand& y);
  void runCode(const cpu::BlockOperand* operands, int64_t rows, int64_t columns) const;

  const fb::Epilogue* fields_;
  Executor& executor_;
  cpu::Epilogue epilogue_;
  Address bias_;
  Address residual_;

  Program program_;
  std::optional<cpu::ElementwiseKernel> kernel_;
  native::Entry entry_ = nullptr;
  std::array<Matrix, Program::kMaxOperands> operands_;  ///< y, and then the inputs.
  std::byte* scratch_ = nullptr;
  int64_t scratchOffset_ = 0;
  int64_t scratchEnd_ = 0;
};

}  // namespace rlx::runtime
