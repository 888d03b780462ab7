// Runs an elementwise program: over strided tensors, over a block of a matrix, or as a loop body.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "kernels/cpu/context.h"
#include "kernels/program.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Everywhere in this file, operands are the program's inputs followed by its outputs.
struct ElementwiseShape {
  int rank = 0;
  AxisArray extents{};
  /// In elements, for each operand. An input's may be zero, which broadcasts, or negative.
  std::array<AxisArray, Program::kMaxOperands> strides{};
};

/// Element [row, column] of an operand of a block.
struct BlockOperand {
  std::byte* data = nullptr;
  int64_t rowStride = 0;     ///< In elements.
  int64_t columnStride = 1;  ///< 1, or 0 for an input that is the same along a row.
};

/// Evaluates a valid program at each point of a shape. An output may be the very same view as any
/// input of its element size; otherwise it must overlap no operand. Only construction allocates.
/// A result's bits depend on the instruction set, but on neither its place nor the threads.
class ElementwiseKernel {
 public:
  ElementwiseKernel(const Program& program, Isa isa);
  ElementwiseKernel(ElementwiseKernel&&) noexcept;
  ElementwiseKernel& operator=(ElementwiseKernel&&) noexcept;
  ~ElementwiseKernel();

  void bind(const ElementwiseShape& shape);
  /// What `run` needs for the bound shape.
  int64_t scratchBytes(int workers) const;
  /// Each pointer addresses element [0, ..., 0]. False means an integer was divided by zero.
  [[nodiscard]] bool run(const Context& context, std::byte* const* operands) const;

  /// What one call of `runBlock` needs; a multiple of kScratchAlignment.
  int64_t blockScratchBytes() const;
  /// Evaluates rows x columns points on the calling thread, as a matmul's epilogue does. It needs
  /// no `bind`, and many threads may call it at once, each with scratch of its own.
  [[nodiscard]] bool runBlock(int64_t rows, int64_t columns, const BlockOperand* operands,
                              std::byte* scratch) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rlx::cpu
