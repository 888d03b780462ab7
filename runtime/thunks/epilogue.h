#pragma once

#include <array>
#include <optional>

#include "kernels/cpu/dense/epilogue.h"
#include "kernels/cpu/elementwise/elementwise.h"
#include "runtime/execution/thunk.h"
#include "schemas/dense_generated.h"

namespace rlx::runtime {

/// The part of a matmul's or convolution's thunk that serves its optional epilogue.
class BoundEpilogue {
 public:
  BoundEpilogue(const fb::Epilogue* fields, cpu::Isa isa);

  /// Asks for the scratch of the thunk's kernel as well as its own.
  void bind(Binder& binder, const BoundOperand& y, int64_t kernelScratchBytes,
            ElementType residualType = ElementType::Float32);

  /// Valid for one run.
  const cpu::Epilogue& resolve(const cpu::Context& context) {
    epilogue_.bias = bias_.getOrNull<float>();
    epilogue_.residual = residual_.getOrNull<float>();
    scratch_ = context.scratch;
    return epilogue_;
  }

 private:
  struct Matrix {
    Address address;
    int64_t rowStride = 0;
    int64_t columnStride = 1;
  };

  void bindProgram(Binder& binder, const BoundOperand& y);
  void runProgram(cpu::IndexRange rows, cpu::IndexRange columns, int worker) const;

  const fb::Epilogue* fields_;
  cpu::Epilogue epilogue_;
  Address bias_;
  Address residual_;

  Program program_;
  std::optional<cpu::ElementwiseKernel> kernel_;
  std::array<Matrix, Program::kMaxOperands> operands_;  ///< y, the inputs, and y again.
  std::byte* scratch_ = nullptr;
  int64_t scratchOffset_ = 0;
};

}  // namespace rlx::runtime
