// Products with, and look-ups in, matrices that are stored in blocks.
#include <algorithm>
#include <optional>

#include "kernels/cuda/blocked.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/thunks.h"
#include "runtime/thunks/checks/blocked_operands.h"

namespace rlx::runtime {
namespace {

using cuda::Context;

/// Decoding in registers costs about 16 instructions a weight for every eight rows. Beyond this
/// many, it should cost less to write the weights out once for cuBLASLt.
constexpr int64_t kMaxDirectRows = 32;
/// Bounds the scratch, and lets much of it stay in the second-level cache.
constexpr int64_t kStripBytes = int64_t{32} << 20;
/// Strips are whole tiles of cuBLASLt's kernels, and start as well aligned as the first.
constexpr int64_t kStripUnit = 128;

void requireDeviceLayout(const cpu::BlockedLayout& layout) {
  require(layout.format != cpu::BlockFormat::Float32 && layout.format <= cpu::BlockFormat::Int4 &&
              layout.depth <= cuda::kMaxBlockedDepth,
          "a blocked matrix that the device can read");
}

/// For this run.
cuda::BlockedMatrix resolve(const BoundBlockedMatrix& matrix) {
  const std::byte* data = matrix.address.get();
  require(alignmentOf(data, cuda::kBlockedAlignment) == cuda::kBlockedAlignment, "aligned blocks");
  return {matrix.layout, data};
}

BoundOperand matrixOperand(Address address, ElementType type, const cuda::Matrix& shape) {
  return {
      address, type, 2, {shape.rows, shape.columns}, {shape.stride, 1}, shape.rows * shape.columns};
}

/// A product of many rows: a strip of columns at a time is expanded into scratch for cuBLASLt.
class ExpandedProduct {
 public:
  /// `whole` is of rank 2, and has no weights.
  ExpandedProduct(Blas& blas, const ProductOperands& whole, const cpu::BlockedLayout& layout)
      : whole_(whole), size_(elementSize(whole.y.type)) {
    const int64_t columnBytes = cuda::BlockedMatrix{layout}.expandedStride() * size_;
    const int64_t widest =
        std::max<int64_t>(kStripBytes / columnBytes / kStripUnit, 1) * kStripUnit;
    const int64_t strips = divideRoundingUp(layout.columns, widest);
    width_ =
        std::min(roundUp(divideRoundingUp(layout.columns, strips), kStripUnit), layout.columns);
    scratchBytes_ = stripOf({layout}, 0).expandedElements() * size_;
    full_.emplace(blas, operandsOf(layout, width_));
    if (layout.columns % width_ != 0)
      rest_.emplace(blas, operandsOf(layout, layout.columns % width_));
  }
  /// Its products point at its slots.
  ExpandedProduct(const ExpandedProduct&) = delete;
  ExpandedProduct& operator=(const ExpandedProduct&) = delete;

  int64_t scratchBytes() const { return scratchBytes_; }

  SlowPath operator()(const Context& context, const cuda::BlockedMatrix& matrix) {
    SlowPath slowPath = nullptr;
    slots_.weights = context.scratch;
    for (int64_t first = 0; first < matrix.layout.columns; first += width_) {
      slots_.y = whole_.y.address.get() + first * size_;
      if (whole_.hasBias()) slots_.bias = whole_.bias.get() + first * size_;
      if (whole_.hasResidual()) slots_.residual = whole_.residual.address.get() + first * size_;
      const cuda::BlockedMatrix strip = stripOf(matrix, first);
      cuda::expandBlocked(context, strip, whole_.y.type, context.scratch);
      // The library could clear the error of that launch.
      check(cudaGetLastError(), "launching a kernel");
      MatrixProduct& product = strip.layout.columns == width_ ? *full_ : *rest_;
      if (const SlowPath taken = product(context)) slowPath = taken;
    }
    return slowPath;
  }

 private:
  cuda::BlockedMatrix stripOf(cuda::BlockedMatrix matrix, int64_t first) const {
    matrix.data += first / cpu::kPanelColumns * matrix.layout.panelBytes();
    matrix.layout.columns = std::min(width_, matrix.layout.columns - first);
    return matrix;
  }

  ProductOperands operandsOf(const cpu::BlockedLayout& layout, int64_t columns) const {
    const auto cut = [&](const BoundOperand& operand, std::byte* const* slot) {
      return matrixOperand({slot}, operand.type, {operand.shape[0], columns, operand.strides[0]});
    };
    ProductOperands strip = whole_;
    strip.weights = {.address = {&slots_.weights},
                     .type = whole_.y.type,
                     .rank = 2,
                     .shape = {layout.depth, columns},
                     .strides = {1, cuda::BlockedMatrix{layout}.expandedStride()},
                     .count = layout.depth * columns};
    strip.y = cut(whole_.y, &slots_.y);
    if (whole_.hasBias()) strip.bias = {&slots_.bias};
    if (whole_.hasResidual()) strip.residual = cut(whole_.residual, &slots_.residual);
    return strip;
  }

  /// Where the operands of the present strip start.
  struct Slots {
    std::byte* weights = nullptr;
    std::byte* y = nullptr;
    std::byte* bias = nullptr;
    std::byte* residual = nullptr;
  };

  ProductOperands whole_;
  int64_t size_;
  int64_t width_ = 0;
  int64_t scratchBytes_ = 0;
  Slots slots_;
  std::optional<MatrixProduct> full_;
  std::optional<MatrixProduct> rest_;
};

class BlockedMatMulThunk final : public DeviceThunk {
 public:
  BlockedMatMulThunk(const fb::BlockedMatMul& fields, CudaDevice& device)
      : fields_(fields), device_(device) {}

  void bind(Binder& binder) override {
    const auto [a, b, y, rows] = BlockedProductOperands(fields_, binder);
    requireDeviceLayout(b.layout);
    requireDeviceType(fb::ThunkKind::BlockedMatMul, y.type);
    matrix_ = b;
    operands_ = {.x = a, .y = y};
    operands_.bindEpilogue(fields_.epilogue(), binder);
    for (BoundOperand* operand : {&operands_.x, &operands_.y, &operands_.residual}) {
      if (operand->address.slot == nullptr) continue;
      const int64_t columns = operand->shape[operand->rank - 1];
      *operand = matrixOperand(operand->address, y.type, {rows, columns, operand->rowStride()});
    }
    expanded_.reset();
    if (rows <= kMaxDirectRows) return;
    binder.needScratch(expanded_.emplace(device_.blas(), operands_, b.layout).scratchBytes());
  }

  void run(Executor& executor) override {
    const Context context = device_.context(executor.cpu.scratch);
    slowPath = nullptr;
    if (expanded_) {
      slowPath = (*expanded_)(context, resolve(matrix_));
    } else {
      cuda::multiplyBlocked(context, resolve(matrix_),
                            {.type = operands_.y.type,
                             .rows = operands_.y.shape[0],
                             .a = operands_.x.address.get(),
                             .aStride = operands_.x.strides[0],
                             .y = operands_.y.address.get(),
                             .yStride = operands_.y.strides[0],
                             .epilogue = operands_.epilogue()});
    }
    check(cudaGetLastError(), "launching a kernel");
  }

 private:
  const fb::BlockedMatMul& fields_;
  CudaDevice& device_;
  BoundBlockedMatrix matrix_;
  ProductOperands operands_;  ///< As matrices.
  std::optional<ExpandedProduct> expanded_;
};

auto bindGatherColumns(const fb::GatherColumns& fields, Binder& binder) {
  const GatherColumnsOperands operands(fields, binder);
  requireDeviceLayout(operands.matrix.layout);
  return [operands](const Context& context) {
    cuda::gatherColumns(context, resolve(operands.matrix), operands.indices.get<int64_t>(),
                        operands.count, operands.y.get<float>());
  };
}

}  // namespace

std::unique_ptr<DeviceThunk> makeDeviceBlockedThunk(const fb::Thunk& thunk, CudaDevice& device) {
  if (const auto* fields = thunk.kind_as_BlockedMatMul()) {
    return std::make_unique<BlockedMatMulThunk>(*fields, device);
  }
  if (thunk.kind_as_GatherColumns() != nullptr) return launching(thunk, device, bindGatherColumns);
  return nullptr;
}

}  // namespace rlx::runtime
