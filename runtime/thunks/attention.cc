#include "kernels/cpu/attention/attention.h"

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/thunks/checks/attention_operands.h"
#include "runtime/thunks/families.h"
#include "runtime/thunks/program.h"

namespace rlx::runtime {
namespace {

using Extents = std::array<int64_t, 4>;

/// Requires the operand to broadcast to `extents`.
cpu::HeadTensor headTensorOf(const BoundOperand& operand, const Extents& extents) {
  const AxisArray strides = operand.broadcastStrides(extents);
  require(strides[3] == 1 || strides[3] == 0, "operands with dense rows");
  return {nullptr, operand.type, strides[0], strides[1], strides[2], strides[3]};
}

class AttentionThunk final : public Thunk {
 public:
  AttentionThunk(const fb::Attention& fields, cpu::Isa isa) : fields_(fields) {
    problem_.scoring = {fields.scale(), fields.cap(), fields.maskReplaces()};
    problem_.zeroesNan = fields.zeroesNan();
    problem_.mayLoseKeys = fields.keyCount() != nullptr;
    if (fields.maskProgram() == nullptr && fields.maskInputs()->empty()) return;
    program_ = fields.maskProgram() != nullptr
                   ? readProgram(*fields.maskProgram())
                   : Program{.inputs = {ElementType::Float32}, .outputs = {0}};
    require(program_.inputs.size() == fields.maskInputs()->size() && program_.outputs.size() == 1 &&
                program_.typeOf(program_.outputs[0]) == ElementType::Float32,
            "a mask of float32");
    problem_.mask.program = &maskKernel_.emplace(program_, isa);
    problem_.mask.inputCount = static_cast<int>(program_.inputs.size());
  }

  void bind(Binder& binder) override {
    const auto [q, k, v, y, shape, keyCount] = bindAttentionOperands(fields_, binder);
    const auto rowsOf = [](const BoundOperand& operand) {
      const AxisArray& strides = operand.strides;
      return cpu::HeadTensor{nullptr, operand.type, strides[0], strides[1], strides[2]};
    };
    problem_.shape = shape;
    problem_.q = rowsOf(q);
    problem_.k = rowsOf(k);
    problem_.v = rowsOf(v);
    problem_.y = rowsOf(y);
    q_ = q.address;
    k_ = k.address;
    v_ = v.address;
    y_ = y.address;
    keyCount_ = keyCount;
    mostKeys_ = shape.keys;
    for (int index = 0; index < problem_.mask.inputCount; ++index) {
      const BoundOperand input = binder.input(fields_.maskInputs()->Get(index));
      require(input.type == program_.inputs[index], "the operands of the mask's program");
      problem_.mask.inputs[index] =
          headTensorOf(input, {shape.batch, shape.heads, shape.queries, shape.keys});
      maskInputs_[index] = input.address;
    }
    if (fields_.keyRows() != nullptr) bindKeyRows(binder, k.shape[0]);
    binder.needScratch(cpu::attentionScratchBytes(problem_, binder.isa(), binder.workerCount()));
  }

  void run(Executor& executor) override {
    problem_.q.data = q_.get();
    problem_.k.data = k_.get();
    problem_.v.data = v_.get();
    problem_.y.data = y_.get();
    for (int index = 0; index < problem_.mask.inputCount; ++index) {
      problem_.mask.inputs[index].data = maskInputs_[index].get();
    }
    if (const auto* count = keyCount_.getOrNull<int64_t>()) {
      problem_.shape.keys = std::clamp<int64_t>(*count, 0, mostKeys_);
    }
    if (problem_.keyRows.arePresent) locateKeyRows();
    cpu::attend(executor.cpu, problem_);
  }

 private:
  void bindKeyRows(Binder& binder, int64_t choices) {
    const BoundOperand rows = binder.input(fields_.keyRows());
    require(rows.type == ElementType::Int64, "int64 as the rows of keys");
    const AxisArray strides = rows.broadcastStrides(std::array{problem_.shape.batch, mostKeys_});
    problem_.keyRows = {.arePresent = true, .batchStride = strides[0], .keyStride = strides[1]};
    keyRows_ = rows.address;
    keyRowChoices_ = choices;
  }

  void locateKeyRows() {
    cpu::KeyRows& rows = problem_.keyRows;
    rows.data = keyRows_.get<int64_t>();
    const int64_t keys = std::min<int64_t>(mostKeys_, rows.keyStride != 0 ? mostKeys_ : 1);
    bool areInside = true;
    for (int64_t batch = 0; batch < problem_.shape.batch; ++batch) {
      for (int64_t key = 0; key < keys; ++key) {
        areInside &= rows.at(batch, key) >= 0 && rows.at(batch, key) < keyRowChoices_;
      }
    }
    require(areInside, "rows of keys that exist");
  }

  const fb::Attention& fields_;
  Program program_;
  std::optional<cpu::ElementwiseKernel> maskKernel_;
  cpu::AttentionProblem problem_;
  Address q_;
  Address k_;
  Address v_;
  Address y_;
  Address keyCount_;
  int64_t mostKeys_ = 0;
  Address keyRows_;
  int64_t keyRowChoices_ = 0;
  std::array<Address, Program::kMaxOperands> maskInputs_;
};

}  // namespace

std::unique_ptr<Thunk> makeAttentionThunk(const fb::Thunk& thunk, Loader& loader) {
  const auto* fields = thunk.kind_as_Attention();
  return fields != nullptr ? std::make_unique<AttentionThunk>(*fields, loader.isa()) : nullptr;
}

}  // namespace rlx::runtime
