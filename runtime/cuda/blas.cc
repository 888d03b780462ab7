// cuBLAS is column-major, so it computes the transposed result from the operands in reverse order.
#include "runtime/cuda/blas.h"

#include <algorithm>

#include "kernels/cpu/elementwise/axes.h"

namespace rlx::runtime {
namespace {

constexpr size_t kWorkspaceBytes = size_t{32} << 20;
/// No kernel of the library asks for more.
constexpr uint32_t kFullAlignment = 16;

void checkBlas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? RLX_OUT_OF_MEMORY : RLX_RUN_FAILED,
       "cuBLASLt failed: %s", cublasLtGetStatusString(status));
}

cudaDataType dataTypeOf(ElementType type) {
  switch (type) {
    case ElementType::Float16: return CUDA_R_16F;
    case ElementType::Bfloat16: return CUDA_R_16BF;
    case ElementType::Float64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

template <typename Set, typename Descriptor, typename Attribute, typename T>
void setAttribute(Set set, Descriptor& descriptor, Attribute attribute, T value) {
  checkBlas(set(&descriptor, attribute, &value, sizeof value));
}

cuda::ProductShape shapeOf(const ProductOperands& operands) {
  const auto& [a, b, y] = std::tie(operands.x, operands.weights, operands.y);
  const int rowAxis = y.rank - 2;
  const int columnAxis = y.rank - 1;
  cuda::ProductShape shape{.rank = y.rank,
                           .extents = y.shape,
                           .yStrides = y.strides,
                           .depth = a.shape[columnAxis],
                           .aDepthStride = a.strides[columnAxis],
                           .bDepthStride = b.strides[rowAxis]};
  const auto stridesWithout = [&](BoundOperand operand, int depthAxis) {
    operand.shape[depthAxis] = 1;
    return operand.broadcastStrides(y.extents());
  };
  shape.aStrides = stridesWithout(a, columnAxis);
  shape.bStrides = stridesWithout(b, rowAxis);
  return shape;
}

}  // namespace

Blas::Blas(bool allowsTf32) : allowsTf32_(allowsTf32) {
  cublasLtHandle_t handle = nullptr;
  checkBlas(cublasLtCreate(&handle));
  handle_.reset(handle);
  void* workspace = nullptr;
  check(cudaMalloc(&workspace, kWorkspaceBytes), "allocating cuBLASLt's workspace");
  workspace_.reset(workspace);
}

MatrixProduct::MatrixProduct(Blas& blas, const ProductOperands& operands)
    : blas_(&blas), operands_(operands), shape_(shapeOf(operands)) {
  suitsLibrary_ =
      isFloat(operands.y.type) && operands.y.count > 0 && shape_.depth > 0 && arrangeMatrices();
}

bool MatrixProduct::arrangeMatrices() {
  const int rowAxis = shape_.rank - 2;
  const int64_t columns = shape_.extents[rowAxis + 1];
  const int64_t depth = shape_.depth;
  rows_ = shape_.extents[rowAxis];
  const BoundOperand& residual = operands_.hasResidual() ? operands_.residual : operands_.y;
  batchStrides_ = {shape_.aStrides, shape_.bStrides, residual.strides, shape_.yStrides};
  for (const Role role : {kLeft, kResidual, kResult}) leading_[role] = batchStrides_[role][rowAxis];
  arrangeBatches();
  if (rows_ == 1) leading_ = {depth, 0, columns, columns};

  const int64_t columnStride = shape_.bStrides[rowAxis + 1];
  isRightTransposed_ = depth > 1 && shape_.bDepthStride == 1;
  if (isRightTransposed_) {
    leading_[kRight] = columns > 1 ? columnStride : depth;
  } else {
    leading_[kRight] = depth > 1 ? shape_.bDepthStride : columns;
  }
  const auto walksForward = [&](const AxisArray& strides) { return strides[batchRank_ - 1] >= 0; };
  return (depth == 1 || shape_.aDepthStride == 1) && leading_[kLeft] >= depth &&
         (isRightTransposed_ || columns == 1 || columnStride == 1) &&
         leading_[kRight] >= (isRightTransposed_ ? depth : columns) &&
         (columns == 1 || shape_.yStrides[rowAxis + 1] == 1) &&
         std::min(leading_[kResidual], leading_[kResult]) >= columns &&
         std::ranges::all_of(batchStrides_, walksForward) && batches_[batchRank_ - 1] <= INT32_MAX;
}

void MatrixProduct::arrangeBatches() {
  batches_ = shape_.extents;
  batchRank_ = cpu::simplifyAxes(shape_.rank - 2, batches_, batchStrides_);
  const int last = batchRank_ - 1;
  // Matrices that share their right operand and follow one another are one taller matrix.
  const auto follows = [&](Role role) {
    return rows_ == 1 || batchStrides_[role][last] == rows_ * leading_[role];
  };
  if (batches_[last] > 1 && batchStrides_[kRight][last] == 0 && follows(kLeft) &&
      follows(kResidual) && follows(kResult)) {
    for (const Role role : {kLeft, kResidual, kResult})
      leading_[role] = batchStrides_[role][last] / rows_;
    rows_ *= std::exchange(batches_[last], 1);
  }
  const auto longest = std::max_element(batches_.begin(), batches_.begin() + batchRank_);
  cpu::moveAxis(static_cast<int>(longest - batches_.begin()), last, batches_, batchStrides_);
}

void MatrixProduct::describe(bool addsBias) {
  const ElementType type = operands_.y.type;
  cublasComputeType_t computeType =
      type == ElementType::Float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (type == ElementType::Float32 && blas_->allowsTf32_)
    computeType = CUBLAS_COMPUTE_32F_FAST_TF32;
  checkBlas(cublasLtMatmulDescInit(&operation_, computeType, dataTypeOf(computeTypeOf(type))));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    setAttribute(cublasLtMatmulDescSetAttribute, operation_, attribute, value);
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, isRightTransposed_ ? CUBLAS_OP_T : CUBLAS_OP_N);
  const bool rectifies = operands_.rectifies() && addsBias == operands_.hasBias();
  if (addsBias) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        rectifies ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands_.bias.get<void>());
  } else if (rectifies) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
  }

  const int64_t columns = shape_.extents[shape_.rank - 1];
  const auto layOut = [&](Role role, int64_t dense, int64_t lines) {
    cublasLtMatrixLayoutOpaque_t& layout = layouts_[role];
    checkBlas(cublasLtMatrixLayoutInit(&layout, dataTypeOf(type), dense, lines, leading_[role]));
    const auto count = static_cast<int32_t>(batches_[batchRank_ - 1]);
    if (count == 1) return;
    setAttribute(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 count);
    setAttribute(cublasLtMatrixLayoutSetAttribute, layout,
                 CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batchStrides_[role][batchRank_ - 1]);
  };
  layOut(kLeft, shape_.depth, rows_);
  isRightTransposed_ ? layOut(kRight, shape_.depth, columns)
                     : layOut(kRight, columns, shape_.depth);
  layOut(kResidual, columns, rows_);
  layOut(kResult, columns, rows_);
}

bool MatrixProduct::chooseAlgorithm(uint32_t alignment) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  checkBlas(cublasLtMatmulPreferenceInit(&preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    setAttribute(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
  // The other schemes round the partial sums of a split depth to the result's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(attribute, alignment);
  }
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      blas_->handle_.get(), &operation_, &layouts_[kRight], &layouts_[kLeft], &layouts_[kResidual],
      &layouts_[kResult], &preference, 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  checkBlas(status);
  algorithm_ = best.algo;
  return found > 0;
}

void MatrixProduct::multiply(const cuda::Context& context,
                             const std::array<std::byte*, kRoles>& first) {
  static constexpr std::array<float, 2> kFloats = {0, 1};
  static constexpr std::array<double, 2> kDoubles = {0, 1};
  const auto factor = [&](bool isOne) -> const void* {
    if (operands_.y.type == ElementType::Float64) return &kDoubles[isOne ? 1 : 0];
    return &kFloats[isOne ? 1 : 0];
  };
  cpu::AxisCounter batch(batchRank_ - 1, batches_, 0);
  const auto at = [&](Role role) {
    return first[role] + batch.offset(batchStrides_[role]) * elementSize(operands_.y.type);
  };
  for (int64_t left = cpu::elementCount(batchRank_ - 1, batches_); left > 0;
       --left, batch.advance()) {
    checkBlas(cublasLtMatmul(blas_->handle_.get(), &operation_, factor(true), at(kRight),
                             &layouts_[kRight], at(kLeft), &layouts_[kLeft],
                             factor(operands_.hasResidual()), at(kResidual), &layouts_[kResidual],
                             at(kResult), &layouts_[kResult], &algorithm_, blas_->workspace_.get(),
                             kWorkspaceBytes, context.stream));
  }
}

SlowPath MatrixProduct::operator()(const cuda::Context& context) {
  const ElementType type = operands_.y.type;
  std::byte* y = operands_.y.address.get();
  const std::array first = {operands_.x.address.get(), operands_.weights.address.get(),
                            operands_.hasResidual() ? operands_.residual.address.get() : y, y};
  cuda::Epilogue epilogue = operands_.epilogue();
  // Pointers move without a new bind, and the algorithm depends on how they are aligned.
  uint32_t alignment = alignmentOf(epilogue.bias, kFullAlignment);
  for (int role = 0; role < kRoles && suitsLibrary_; ++role) {
    alignment = alignmentOf(first[role], alignment);
    for (int axis = 0; axis + 1 < batchRank_; ++axis) {
      if (batches_[axis] > 1)
        alignment = alignmentOf(batchStrides_[role][axis] * elementSize(type), alignment);
    }
  }
  const bool addsBias = operands_.hasBias() && alignment == kFullAlignment;
  if (suitsLibrary_) {
    describe(addsBias);
    if (std::exchange(chosenAlignment_, alignment) != alignment)
      hasAlgorithm_ = chooseAlgorithm(alignment);
  }
  if (!hasAlgorithm_) {
    cuda::plainMatMul(context, type, shape_, epilogue, first[kLeft], first[kRight], y);
    return operands_.y.count > 0 && shape_.depth > 0 ? "cuBLASLt has no kernel for it" : nullptr;
  }
  multiply(context, first);
  if (addsBias) epilogue.bias = nullptr;
  epilogue.residual = nullptr;
  if (epilogue.bias != nullptr || (operands_.clamps() && !operands_.rectifies())) {
    cuda::finish(context, type, epilogue, y, operands_.y.rowStride(), operands_.matrix(), y);
  }
  return nullptr;
}

}  // namespace rlx::runtime
