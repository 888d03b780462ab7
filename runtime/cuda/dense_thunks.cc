// Matmul, convolution, pooling and attention.
#include <algorithm>
#include <optional>
#include <variant>

#include "kernels/cuda/attention.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/convolutions.h"
#include "runtime/cuda/thunks.h"
#include "runtime/thunks/checks/attention_operands.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/checks/ordered_mask.h"

namespace rlx::runtime {
namespace {

using cuda::Context;

static_assert(cuda::Attention::kMaxDepth == kDeepestDeviceHead);

template <typename Fields>
ProductOperands withEpilogue(ProductOperands operands, const Fields& fields, Binder& binder) {
  require(fields.layout() == fb::WeightLayout::Plain, "weights that aren't packed");
  operands.bindEpilogue(fields.epilogue(), binder);
  return operands;
}

MatrixProduct bindMatMul(const fb::MatMul& fields, Binder& binder, CudaDevice* device) {
  const auto [a, b, y] = bindMatMulOperands(fields, binder);
  requireDeviceType(fb::ThunkKind::MatMul, y.type);
  return {device->blas(), withEpilogue({a, b, y}, fields, binder)};
}

auto bindConvolution(const fb::Convolution& fields, Binder& binder, CudaDevice* device) {
  const auto [x, weights, y, window, groups, groupInputs] = bindConvolutionOperands(fields, binder);
  requireDeviceType(fb::ThunkKind::Convolution, x.type);
  require(x.isDense() && weights.rank == y.rank, "a dense image, and weights of its rank");
  const ProductOperands operands = withEpilogue({x, weights, y}, fields, binder);
  const cuda::ConvolutionShape shape{window, groups, groupInputs, lastExtent(y), y.rowStride()};
  BoundOperand filters = weights;
  for (AxisArray* axes : {&filters.shape, &filters.strides}) {
    std::rotate(axes->begin(), axes->begin() + y.rank - 1, axes->begin() + y.rank);
  }
  require(filters.isDense(), "weights in which each output's filter is dense");

  using Product = std::variant<MatrixProduct, ConvolutionProduct>;
  const bool isPointwise =
      groups == 1 && weights.shape[y.rank - 2] == groupInputs &&
      lastExtent(weights) == shape.outputs &&
      std::ranges::all_of(window.axes, [](const cpu::WindowAxis& axis) {
        return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
      });
  Product product =
      isPointwise ? Product(MatrixProduct(device->blas(), operands))
                  : Product(ConvolutionProduct(device->convolutions(), shape, operands, binder));
  return [product](const Context& context) mutable {
    return std::visit([&](auto& chosen) { return chosen(context); }, product);
  };
}

auto bindPool(const fb::Pool& fields, Binder& binder) {
  const auto [x, y, pooling, shape, locates] = bindPoolOperands(fields, binder);
  requireDeviceType(fb::ThunkKind::Pool, x.type);
  return [=](const Context& context) {
    cuda::pool(context, x.type, pooling, locates, shape, x.address.get(), y.get());
  };
}

auto bindAttention(const fb::Attention& fields, Binder& binder) {
  const auto [q, k, v, y, shape, keyCount] = bindAttentionOperands(fields, binder);
  requireDeviceType(fb::ThunkKind::Attention, q.type);
  require(fields.keyRows() == nullptr, "attention that has a row of keys for each of its batch");
  require(k.type == q.type && v.type == q.type && y.type == q.type, "attention of one type");
  require(std::max(shape.depth, shape.valueDepth) <= kDeepestDeviceHead, "shallow heads");
  const auto rowsOf = [](const BoundOperand& operand) {
    return cuda::HeadRows{nullptr, operand.strides[0], operand.strides[1], operand.strides[2]};
  };
  cuda::Attention attention{.type = q.type,
                            .batch = shape.batch,
                            .heads = shape.heads,
                            .keyHeads = shape.keyHeads,
                            .queries = shape.queries,
                            .keys = shape.keys,
                            .depth = static_cast<int>(shape.depth),
                            .valueDepth = static_cast<int>(shape.valueDepth),
                            .q = rowsOf(q),
                            .k = rowsOf(k),
                            .v = rowsOf(v),
                            .y = rowsOf(y),
                            .scale = fields.scale(),
                            .cap = fields.cap(),
                            .maskReplaces = fields.maskReplaces(),
                            .zeroesNan = fields.zeroesNan(),
                            .maySplitKeys = fields.keyCount() != nullptr};
  Address mask;
  std::optional<BoundOrderedMask> orderedMask;
  if (fields.maskProgram() != nullptr) {
    orderedMask.emplace(fields, shape, binder);
  } else if (!fields.maskInputs()->empty()) {
    const BoundOperand bound = binder.input(fields.maskInputs()->Get(0));
    require(bound.type == ElementType::Float32 && fields.maskInputs()->size() == 1,
            "one float32 mask");
    const AxisArray strides =
        bound.broadcastStrides(std::array{q.shape[0], q.shape[1], q.shape[2], k.shape[2]});
    attention.mask = {nullptr, strides[0], strides[1], strides[2]};
    attention.maskKeyStride = strides[3];
    mask = bound.address;
  }
  binder.needScratch(cuda::attentionScratchBytes(attention));
  return [=](const Context& context) mutable {
    attention.q.data = q.address.get();
    attention.k.data = k.address.get();
    attention.v.data = v.address.get();
    attention.y.data = y.address.get();
    attention.mask.data = mask.getOrNull();
    if (orderedMask) attention.orderedMask = orderedMask->resolve();
    attention.keyCount = keyCount.getOrNull<int64_t>();
    cuda::attend(context, attention);
  };
}

}  // namespace

std::unique_ptr<DeviceThunk> makeDeviceDenseThunk(const fb::Thunk& thunk, CudaDevice& device) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::MatMul: return launching(thunk, device, bindMatMul, &device);
    case fb::ThunkKind::Convolution: return launching(thunk, device, bindConvolution, &device);
    case fb::ThunkKind::Pool: return launching(thunk, device, bindPool);
    case fb::ThunkKind::Attention: return launching(thunk, device, bindAttention);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
