// Products with, and look-ups in, matrices that are stored in blocks.
#include <cinttypes>

#include "kernels/cpu/blocked/gather.h"
#include "kernels/cpu/blocked/matmul.h"
#include "runtime/thunks/checks/blocked_operands.h"
#include "runtime/thunks/epilogue.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

class BlockedMatMulThunk final : public Thunk {
 public:
  BlockedMatMulThunk(const fb::BlockedMatMul& fields, const Loader& loader)
      : fields_(fields), epilogue_(fields.epilogue(), loader) {}

  void bind(Binder& binder) override {
    const auto [a, b, y, rows] = BlockedProductOperands(fields_, binder);
    require(y.type == ElementType::Float32, "a float32 product");
    kernel_ = cpu::BlockedMatMulKernel(
        {b.layout, rows, a.rowStride(), y.rowStride(), fields_.roundsInputs()}, binder.isa(),
        binder.workerCount());
    epilogue_.bind(binder, y, kernel_.scratchBytes());
    a_ = a.address;
    b_ = b.address;
    y_ = y.address;
  }

  void run(Executor& executor) override {
    kernel_.run(executor.cpu, a_.get<float>(), b_.get(), y_.get<float>(),
                epilogue_.resolve(executor.cpu));
  }

 private:
  const fb::BlockedMatMul& fields_;
  BoundEpilogue epilogue_;
  cpu::BlockedMatMulKernel kernel_;
  Address a_;
  Address b_;
  Address y_;
};

class GatherColumnsThunk final : public Thunk {
 public:
  explicit GatherColumnsThunk(const fb::GatherColumns& fields) : fields_(fields) {}

  void bind(Binder& binder) override { operands_ = {fields_, binder}; }

  void run(Executor& executor) override {
    const cpu::BlockedLayout& layout = operands_.matrix.layout;
    const std::span<const int64_t> indices(operands_.indices.get<int64_t>(), operands_.count);
    const int64_t bound = layout.columns;
    for (const int64_t index : indices) {
      if (index >= -bound && index < bound) continue;
      fail(RLX_RUN_FAILED, "index %" PRId64 " is out of range for an axis of extent %" PRId64,
           index, bound);
    }
    constexpr int64_t kIndicesPerTask = 8;
    const cpu::Split tasks = cpu::splitAtMost(operands_.count, 1, kIndicesPerTask);
    cpu::parallelFor(executor.cpu, tasks.parts, [&](int64_t task, int) {
      for (int64_t row = tasks[task].begin; row < tasks[task].end; ++row) {
        cpu::readColumn(executor.cpu.isa, layout, operands_.matrix.address.get(),
                        (indices[row] + bound) % bound,
                        operands_.y.get<float>() + row * layout.depth);
      }
    });
  }

 private:
  const fb::GatherColumns& fields_;
  GatherColumnsOperands operands_;
};

}  // namespace

std::unique_ptr<Thunk> makeBlockedThunk(const fb::Thunk& thunk, Loader& loader) {
  if (const auto* fields = thunk.kind_as_BlockedMatMul()) {
    return std::make_unique<BlockedMatMulThunk>(*fields, loader);
  }
  if (const auto* fields = thunk.kind_as_GatherColumns()) {
    return std::make_unique<GatherColumnsThunk>(*fields);
  }
  return nullptr;
}

}  // namespace rlx::runtime
