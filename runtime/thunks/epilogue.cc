#include "runtime/thunks/epilogue.h"

#include "kernels/quantization.h"
#include "runtime/plan/native_code.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/native.h"
#include "runtime/thunks/program.h"

namespace rlx::runtime {

BoundEpilogue::BoundEpilogue(const fb::Epilogue* fields, const Loader& loader)
    : fields_(fields), executor_(loader.executor) {
  if (fields == nullptr) return;
  epilogue_.lowest = fields->lowest();
  epilogue_.highest = fields->highest();
  if (fields->program() == nullptr) return;
  program_ = readProgram(*fields->program());
  require(fields->inputs() != nullptr && fields->inputs()->size() + 1 == program_.inputs.size() &&
              program_.inputs[0] == ElementType::Float32 && program_.outputs.size() == 1 &&
              program_.typeOf(program_.outputs[0]) == ElementType::Float32,
          "an epilogue's program from float32 to float32");
  kernel_.emplace(program_, loader.isa());
  if (fields->entry() >= 0 && executor_.nativeCode != nullptr) {
    entry_ = executor_.nativeCode->entry(fields->entry());
  }
}

void BoundEpilogue::bind(Binder& binder, const BoundOperand& y, int64_t kernelScratchBytes,
                         ElementType residualType) {
  scratchEnd_ = kernelScratchBytes;
  binder.needScratch(scratchEnd_);
  if (fields_ == nullptr) return;
  require(y.type == ElementType::Float32 || (isByteInteger(y.type) && !kernel_),
          "a result that suits its epilogue");
  const auto [bias, residual] =
      bindAddends(*fields_, binder, y, ElementType::Float32, residualType);
  bias_ = bias;
  residual_ = residual.address;
  if (fields_->residual() != nullptr) epilogue_.residualStride = residual.rowStride();
  if (!kernel_) return;
  bindProgram(binder, y);
  scratchOffset_ = roundUp(kernelScratchBytes, cpu::kScratchAlignment);
  scratchEnd_ = scratchOffset_ + binder.workerCount() * kernel_->blockScratchBytes();
  binder.needScratch(scratchEnd_);
}

void BoundEpilogue::bindProgram(Binder& binder, const BoundOperand& y) {
  const AxisShape matrix = y.around(y.rank - 1);
  const size_t inputs = program_.inputs.size();
  operands_[0] = {y.address, y.rowStride()};
  for (size_t index = 1; index < inputs; ++index) {
    const BoundOperand input = binder.input(fields_->inputs()->Get(index - 1));
    const AxisArray strides = input.broadcastStrides(std::array{matrix.outer, matrix.axis});
    require(input.type == program_.inputs[index] && (strides[1] == 0 || strides[1] == 1),
            "the operands of the epilogue's program");
    operands_[index] = {input.address, strides[0], strides[1]};
  }
  epilogue_.closure = this;
  epilogue_.finish = [](const void* closure, cpu::IndexRange rows, cpu::IndexRange columns,
                        int worker) {
    const auto& self = *static_cast<const BoundEpilogue*>(closure);
    const Matrix& result = self.operands_[0];
    float* block = result.address.get<float>() + rows.begin * result.rowStride + columns.begin;
    self.runProgram(block, result.rowStride, rows, columns, worker);
  };
}

void BoundEpilogue::runProgram(float* block, int64_t rowStride, cpu::IndexRange rows,
                               cpu::IndexRange columns, int worker) const {
  if (!kernel_) return;
  const size_t inputs = program_.inputs.size();
  std::array<cpu::BlockOperand, Program::kMaxOperands> parts;
  parts[0] = parts[inputs] = {reinterpret_cast<std::byte*>(block), rowStride, 1};
  for (size_t index = 1; index < inputs; ++index) {
    const Matrix& operand = operands_[index];
    const int size = elementSize(program_.inputs[index]);
    const int64_t first = rows.begin * operand.rowStride + columns.begin * operand.columnStride;
    parts[index] = {operand.address.get() + first * size, operand.rowStride, operand.columnStride};
  }
  if (entry_ != nullptr) return runCode(parts.data(), rows.size(), columns.size());
  std::byte* scratch = scratch_ + scratchOffset_ + worker * kernel_->blockScratchBytes();
  // The compiler puts nothing here that can fail, so the kernel's verdict is dropped.
  static_cast<void>(kernel_->runBlock(rows.size(), columns.size(), parts.data(), scratch));
}

void BoundEpilogue::runCode(const cpu::BlockOperand* operands, int64_t rows,
                            int64_t columns) const {
  std::array<std::byte*, Program::kMaxOperands> pointers;
  std::array<int64_t, Program::kMaxOperands + 1> sizes;
  // Of an input with one column, the code may have taken either stride.
  bool isOneRow = columns > 1 || program_.inputs.size() == 1;
  for (size_t index = 0; index < program_.inputs.size(); ++index) {
    const auto& [data, rowStride, columnStride] = operands[index];
    pointers[index] = data;
    sizes[index + 1] = rowStride;
    isOneRow = isOneRow && rowStride == columns * columnStride;
  }
  sizes[0] = isOneRow ? rows * columns : columns;
  native::Frame frame{pointers.data(), sizes.data(), nullptr, nullptr, &kNativeHelpers, {}};
  entry_(&frame, 0, isOneRow ? 1 : rows);
}

}  // namespace rlx::runtime
