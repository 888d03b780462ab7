#include "runtime/thunks/epilogue.h"

#include "kernels/quantization.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/program.h"

namespace rlx::runtime {

BoundEpilogue::BoundEpilogue(const fb::Epilogue* fields, cpu::Isa isa) : fields_(fields) {
  if (fields == nullptr) return;
  epilogue_.lowest = fields->lowest();
  epilogue_.highest = fields->highest();
  if (fields->program() == nullptr) return;
  program_ = readProgram(*fields->program());
  require(fields->inputs() != nullptr && fields->inputs()->size() + 1 == program_.inputs.size() &&
              program_.inputs[0] == ElementType::Float32 && program_.outputs.size() == 1 &&
              program_.typeOf(program_.outputs[0]) == ElementType::Float32,
          "an epilogue's program from float32 to float32");
  kernel_.emplace(program_, isa);
}

void BoundEpilogue::bind(Binder& binder, const BoundOperand& y, int64_t kernelScratchBytes,
                         ElementType residualType) {
  binder.needScratch(kernelScratchBytes);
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
  binder.needScratch(scratchOffset_ + binder.workerCount() * kernel_->blockScratchBytes());
}

void BoundEpilogue::bindProgram(Binder& binder, const BoundOperand& y) {
  const AxisShape matrix = y.around(y.rank - 1);
  const size_t inputs = program_.inputs.size();
  operands_[0] = operands_[inputs] = {y.address, y.rowStride()};
  for (size_t index = 1; index < inputs; ++index) {
    const BoundOperand input = binder.input(fields_->inputs()->Get(index - 1));
    const AxisArray strides = input.broadcastStrides(std::array{matrix.outer, matrix.axis});
    require(input.type == program_.inputs[index] && (strides[1] == 0 || strides[1] == 1),
            "the operands of the epilogue's program");
    operands_[index] = {input.address, strides[0], strides[1]};
  }
  epilogue_.closure = this;
  epilogue_.finish = [](const void* self, cpu::IndexRange rows, cpu::IndexRange columns,
                        int worker) {
    static_cast<const BoundEpilogue*>(self)->runProgram(rows, columns, worker);
  };
}

void BoundEpilogue::runProgram(cpu::IndexRange rows, cpu::IndexRange columns, int worker) const {
  if (!kernel_) return;
  const size_t inputs = program_.inputs.size();
  std::array<cpu::BlockOperand, Program::kMaxOperands> block;
  for (size_t index = 0; index <= inputs; ++index) {
    const Matrix& operand = operands_[index];
    const int size = elementSize(program_.inputs[index < inputs ? index : 0]);
    const int64_t first = rows.begin * operand.rowStride + columns.begin * operand.columnStride;
    block[index] = {operand.address.get() + first * size, operand.rowStride, operand.columnStride};
  }
  std::byte* scratch = scratch_ + scratchOffset_ + worker * kernel_->blockScratchBytes();
  // The compiler puts nothing here that can fail, so the kernel's verdict is dropped.
  static_cast<void>(kernel_->runBlock(rows.size(), columns.size(), block.data(), scratch));
}

}  // namespace rlx::runtime
