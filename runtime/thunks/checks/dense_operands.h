// What products and sliding windows require of their operands, on every target.
#pragma once

#include <initializer_list>

#include "kernels/cpu/dense/convolution_shape.h"
#include "kernels/cpu/dense/pooling.h"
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

/// The operands have one type, which is the thunk's to check, as are their strides and the size of
/// weights that are packed. Binding them also counts the flops.
struct MatMulOperands {
  BoundOperand a;
  BoundOperand b;
  BoundOperand y;
};
MatMulOperands bindMatMulOperands(const fb::MatMul& fields, Binder& binder);

/// Likewise.
struct ConvolutionOperands {
  BoundOperand x;
  BoundOperand weights;
  BoundOperand y;
  cpu::Window window;
  int64_t groups = 1;
  int64_t groupInputs = 0;
};
ConvolutionOperands bindConvolutionOperands(const fb::Convolution& fields, Binder& binder);
/// The same for operands that are bound already, and weights that are packed.
ConvolutionOperands checkConvolution(Binder& binder, const WindowFields& fields, int64_t groups,
                                     const BoundOperand& x, const BoundOperand& weights,
                                     const BoundOperand& y);
/// Requires y to have evenly spaced rows.
cpu::ConvolutionShape shapeOf(const ConvolutionOperands& operands);

/// Each has an unset address where the epilogue lacks it.
struct Addends {
  Address bias;
  BoundOperand residual;
};
Addends bindAddends(const fb::Epilogue& fields, Binder& binder, const BoundOperand& y,
                    ElementType biasType, ElementType residualType);

/// Dense images. The type of x is the thunk's to check.
struct PoolOperands {
  BoundOperand x;
  Address y;
  cpu::Pooling pooling{};
  cpu::PoolingShape shape;
  bool locates = false;  ///< y has the int64 positions of the maxima, and not x's type.
};
PoolOperands bindPoolOperands(const fb::Pool& fields, Binder& binder);

}  // namespace rlx::runtime
