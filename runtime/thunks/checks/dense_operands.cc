#include "runtime/thunks/checks/dense_operands.h"

#include <algorithm>

namespace rlx::runtime {

void requireModest(std::initializer_list<int64_t> factors) {
  double product = 1;
  for (const int64_t factor : factors) product *= static_cast<double>(std::max<int64_t>(factor, 1));
  if (product > static_cast<double>(kMaxBufferBytes)) {
    fail(RLX_OUT_OF_MEMORY, "a product or a window is too large");
  }
}

cpu::Window bindWindow(Binder& binder, const WindowFields& fields, const BoundOperand& x,
                       const BoundOperand& y) {
  const auto rank = static_cast<int>(fields.size());
  require(rank >= 1 && rank <= cpu::kWindowAxes && x.rank == rank + 2 && y.rank == x.rank &&
              x.shape[0] == y.shape[0],
          "images that suit the window");
  cpu::Window window{.batch = x.shape[0]};
  for (int index = 0; index < rank; ++index) {
    const fb::WindowAxis& stored = *fields.Get(index);
    const cpu::WindowAxis axis{.input = x.shape[index + 1],
                               .output = y.shape[index + 1],
                               .kernel = binder.value(stored.kernel()),
                               .stride = binder.value(stored.stride()),
                               .dilation = binder.value(stored.dilation()),
                               .padBefore = binder.value(stored.padBefore()),
                               .padAfter = binder.value(stored.padAfter())};
    require(std::min({axis.kernel, axis.stride, axis.dilation}) > 0 &&
                std::min(axis.padBefore, axis.padAfter) >= 0,
            "a window of positive sizes");
    requireModest({axis.output, axis.stride});
    requireModest({axis.kernel, axis.dilation});
    requireModest({std::max(axis.padBefore, axis.padAfter)});
    window.axes[cpu::kWindowAxes - rank + index] = axis;
  }
  const auto& axes = window.axes;
  requireModest({window.batch, axes[0].span(), axes[1].span(), axes[2].span(),
                 std::max(lastExtent(x), lastExtent(y))});
  return window;
}

MatMulOperands bindMatMulOperands(const fb::MatMul& fields, Binder& binder) {
  const BoundOperand a = binder.input(fields.a());
  const BoundOperand b = binder.input(fields.b());
  const BoundOperand y = binder.output(fields.y());
  require(a.type == y.type && b.type == y.type, "a product of one type");
  require(y.rank >= 2 && a.rank == y.rank, "matrices of one rank");
  const int rowAxis = y.rank - 2;
  const int64_t depth = lastExtent(a);
  require(a.shape[rowAxis] == y.shape[rowAxis], "a row of the result for each of the operand");
  require(fields.layout() != fb::WeightLayout::Plain ||
              (b.rank == y.rank && b.shape[rowAxis] == depth && lastExtent(b) == lastExtent(y)),
          "matrices that can be multiplied");
  requireModest({depth, lastExtent(y)});
  requireModest({depth >> 12, y.count});
  binder.countFlops(2 * y.count * depth);
  return {a, b, y};
}

ConvolutionOperands bindConvolutionOperands(const fb::Convolution& fields, Binder& binder) {
  const BoundOperand x = binder.input(fields.x());
  const BoundOperand weights = binder.input(fields.weights());
  const BoundOperand y = binder.output(fields.y());
  const ConvolutionOperands operands =
      checkConvolution(binder, *fields.window(), fields.groups(), x, weights, y);
  require(fields.layout() != fb::WeightLayout::Plain ||
              weights.count == operands.window.taps() * operands.groupInputs * lastExtent(y),
          "weights that suit the convolution");
  return operands;
}

ConvolutionOperands checkConvolution(Binder& binder, const WindowFields& fields, int64_t groups,
                                     const BoundOperand& x, const BoundOperand& weights,
                                     const BoundOperand& y) {
  require(x.type == y.type && weights.type == y.type, "a convolution of one type");
  const cpu::Window window = bindWindow(binder, fields, x, y);
  require(groups > 0 && lastExtent(x) % groups == 0 && lastExtent(y) % groups == 0, "whole groups");
  const int64_t groupInputs = lastExtent(x) / groups;
  requireModest({window.taps(), groupInputs, lastExtent(y)});
  requireModest({window.taps() * groupInputs >> 12, y.count});
  binder.countFlops(2 * y.count * window.taps() * groupInputs);
  return {x, weights, y, window, groups, groupInputs};
}

cpu::ConvolutionShape shapeOf(const ConvolutionOperands& operands) {
  const auto& [x, weights, y, window, groups, groupInputs] = operands;
  cpu::ConvolutionShape shape{.window = window, .yStride = y.rowStride()};
  shape.filter = {window.taps(), groups, groupInputs, lastExtent(y) / groups};
  shape.x.image = x.strides[0];
  std::copy_backward(&x.strides[1], &x.strides[x.rank - 1], shape.x.axes.end());
  if (x.count > 0) shape.x.channel = x.strides[x.rank - 1];
  return shape;
}

Addends bindAddends(const fb::Epilogue& fields, Binder& binder, const BoundOperand& y,
                    ElementType biasType, ElementType residualType) {
  Addends addends;
  if (fields.bias() != nullptr) {
    const BoundOperand bias = binder.denseInput(fields.bias());
    require(bias.type == biasType && bias.count == lastExtent(y), "a bias for each column");
    addends.bias = bias.address;
  }
  if (fields.residual() != nullptr) {
    addends.residual = binder.input(fields.residual());
    require(addends.residual.type == residualType && addends.residual.hasShapeOf(y),
            "a residual like the result");
  }
  return addends;
}

PoolOperands bindPoolOperands(const fb::Pool& fields, Binder& binder) {
  const auto pooling = static_cast<cpu::Pooling>(fields.pooling());
  require(pooling <= cpu::Pooling::AverageWithPadding, "a known kind of pooling");
  const BoundOperand x = binder.denseInput(fields.x());
  const BoundOperand y = binder.denseOutput(fields.y());
  const cpu::PoolingShape shape{bindWindow(binder, *fields.window(), x, y), lastExtent(x)};
  const bool locates = y.type == ElementType::Int64;
  require(lastExtent(y) == shape.channels && (locates || y.type == x.type),
          "a result that suits the pooled image");
  return {x, y.address, pooling, shape, locates};
}

}  // namespace rlx::runtime
