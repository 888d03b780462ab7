// Matmul, convolution, pooling and attention.
#include <algorithm>
#include <variant>

#include "kernels/cuda/attention.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/convolutions.h"
#include "runtime/cuda/thunks.h"
#include "runtime/thunks/attention.h"
#include "runtime/thunks/window.h"

namespace rlx::runtime {
namespace {

using cuda::Context;

template <typename Fields>
ProductOperands bindProduct(const Fields& fields, const fb::Operand* x, const fb::Operand* weights,
                            Binder& binder) {
  ProductOperands operands{binder.input(x), binder.input(weights), binder.output(fields.y())};
  const BoundOperand& y = operands.y;
  require(fields.layout() == fb::WeightLayout::Plain && y.rank >= 2 && operands.x.type == y.type &&
              operands.weights.type == y.type &&
              (isDeviceFloat(y.type) || y.type == computeTypeOf(y.type)),
          "a product of plain operands of one type");
  operands.bindEpilogue(fields.epilogue(), binder);
  return operands;
}

MatrixProduct bindMatMul(const fb::MatMul& fields, Binder& binder, CudaDevice* device) {
  const ProductOperands operands = bindProduct(fields, fields.a(), fields.b(), binder);
  MatrixProduct product(device->blas(), operands);
  binder.countFlops(2 * operands.y.count * lastExtent(operands.x));
  return product;
}

template <typename Fields>
cpu::Window windowOf(const Fields& fields, const BoundOperand& x, const BoundOperand& y,
                     Binder& binder) {
  require(x.isDense() && isDeviceFloat(x.type), "a dense float image");
  return bindWindow(binder, *fields.window(), x, y);
}

auto bindConvolution(const fb::Convolution& fields, Binder& binder, CudaDevice* device) {
  const ProductOperands operands = bindProduct(fields, fields.x(), fields.weights(), binder);
  const auto& [x, y] = std::tie(operands.x, operands.y);
  const cpu::Window window = windowOf(fields, x, y, binder);
  const int64_t groups = fields.groups();
  require(groups > 0 && lastExtent(x) % groups == 0 && lastExtent(y) % groups == 0, "whole groups");
  const cuda::ConvolutionShape shape{window, groups, lastExtent(x) / groups, lastExtent(y),
                                     y.rowStride()};
  BoundOperand filters = operands.weights;
  require(
      filters.rank == y.rank && filters.count == window.taps() * shape.groupInputs * shape.outputs,
      "weights that suit the convolution");
  for (AxisArray* axes : {&filters.shape, &filters.strides}) {
    std::rotate(axes->begin(), axes->begin() + y.rank - 1, axes->begin() + y.rank);
  }
  require(filters.isDense(), "weights in which each output's filter is dense");
  binder.countFlops(2 * y.count * window.taps() * shape.groupInputs);

  using Product = std::variant<MatrixProduct, ConvolutionProduct>;
  const bool isPointwise =
      groups == 1 && std::ranges::all_of(window.axes, [](const cpu::WindowAxis& axis) {
        return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
      });
  Product product =
      isPointwise ? Product(MatrixProduct(device->blas(), operands))
                  : Product(ConvolutionProduct(device->convolutions(), shape, operands, binder));
  return [product](const Context& context) mutable {
    std::visit([&](auto& chosen) { chosen(context); }, product);
  };
}

auto bindPool(const fb::Pool& fields, Binder& binder) {
  const BoundOperand x = binder.input(fields.x());
  const BoundOperand y = binder.denseOutput(fields.y());
  const cpu::PoolingShape shape{windowOf(fields, x, y, binder), lastExtent(x)};
  const bool locates = y.type == ElementType::Int64;
  require(lastExtent(y) == shape.channels && (locates || y.type == x.type), "a pooled image");
  return [=, pooling = static_cast<cpu::Pooling>(fields.pooling())](const Context& context) {
    cuda::pool(context, x.type, pooling, locates, shape, x.address.get(), y.address.get());
  };
}

auto bindAttention(const fb::Attention& fields, Binder& binder) {
  const BoundOperand q = binder.input(fields.q());
  const BoundOperand k = binder.input(fields.k());
  const BoundOperand v = binder.input(fields.v());
  BoundOperand y = binder.output(fields.y());
  std::swap(y.shape[1], y.shape[2]);
  std::swap(y.strides[1], y.strides[2]);
  const auto rowsOf = [&](const BoundOperand& operand, const BoundOperand& leading,
                          const BoundOperand& last) {
    const std::array expected = {q.shape[0], leading.shape[1], leading.shape[2], last.shape[3]};
    require(std::ranges::equal(operand.extents(), expected) && operand.type == q.type &&
                (operand.count == 0 || operand.strides[3] == 1) &&
                expected[3] <= cuda::Attention::kMaxDepth,
            "the operands of attention");
    return cuda::HeadRows{nullptr, operand.strides[0], operand.strides[1], operand.strides[2]};
  };
  cuda::Attention attention{.type = q.type,
                            .batch = q.shape[0],
                            .heads = q.shape[1],
                            .keyHeads = k.shape[1],
                            .queries = q.shape[2],
                            .keys = k.shape[2],
                            .depth = static_cast<int>(q.shape[3]),
                            .valueDepth = static_cast<int>(v.shape[3]),
                            .q = rowsOf(q, q, q),
                            .k = rowsOf(k, k, q),
                            .v = rowsOf(v, k, v),
                            .y = rowsOf(y, q, v),
                            .scale = fields.scale(),
                            .cap = fields.cap(),
                            .maskReplaces = fields.maskReplaces(),
                            .zeroesNan = fields.zeroesNan(),
                            .maySplitKeys = fields.keyCount() != nullptr};
  require(isDeviceFloat(q.type) && q.type != ElementType::Float64 &&
              (attention.keyHeads > 0 || attention.heads == 0) && fields.maskProgram() == nullptr &&
              fields.maskInputs()->size() <= 1,
          "attention with a plain mask");
  Address mask;
  if (!fields.maskInputs()->empty()) {
    const BoundOperand bound = binder.input(fields.maskInputs()->Get(0));
    require(bound.type == ElementType::Float32, "a float32 mask");
    const AxisArray strides =
        bound.broadcastStrides(std::array{q.shape[0], q.shape[1], q.shape[2], k.shape[2]});
    attention.mask = {nullptr, strides[0], strides[1], strides[2]};
    attention.maskKeyStride = strides[3];
    mask = bound.address;
  }
  const Address keyCount = bindKeyCount(fields, binder);
  binder.needScratch(cuda::attentionScratchBytes(attention));
  binder.countFlops(2 * (q.count + y.count) * attention.keys);
  return [=](const Context& context) mutable {
    attention.q.data = q.address.get();
    attention.k.data = k.address.get();
    attention.v.data = v.address.get();
    attention.y.data = y.address.get();
    attention.mask.data = mask.getOrNull();
    attention.keyCount = keyCount.getOrNull<int64_t>();
    cuda::attend(context, attention);
  };
}

}  // namespace

std::unique_ptr<Thunk> makeDeviceDenseThunk(const fb::Thunk& thunk, CudaDevice& device) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::MatMul: return launching(thunk, device, bindMatMul, &device);
    case fb::ThunkKind::Convolution: return launching(thunk, device, bindConvolution, &device);
    case fb::ThunkKind::Pool: return launching(thunk, device, bindPool);
    case fb::ThunkKind::Attention: return launching(thunk, device, bindAttention);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
