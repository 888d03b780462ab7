// Products with, and look-ups in, matrices that are stored in blocks.
#include <cinttypes>

#include "kernels/cpu/blocked/gather.h"
#include "kernels/cpu/blocked/matmul.h"
#include "runtime/thunks/epilogue.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

cpu::BlockedLayout layoutOf(const fb::BlockedMatrix& fields) {
  const cpu::BlockedLayout layout{.format = static_cast<cpu::BlockFormat>(fields.format()),
                                  .depth = fields.depth(),
                                  .columns = fields.columns(),
                                  .blockDepth = fields.blockDepth(),
                                  .wideHeaders = fields.wideHeaders(),
                                  .hasZeros = fields.hasZeros()};
  require(layout.format <= cpu::BlockFormat::Int4, "a known format of weights");
  require(
      layout.depth > 0 && layout.columns > 0 && layout.depth <= kMaxBufferBytes / layout.columns,
      "a matrix of a possible size");
  require(layout.blockDepth > 0 && layout.blockDepth <= cpu::kMaxCodeBlockDepth &&
              layout.blockDepth % cpu::kMinCodeBlockDepth == 0,
          "blocks of a known depth");
  return layout;
}

Address bindMatrix(Binder& binder, const fb::BlockedMatrix& fields,
                   const cpu::BlockedLayout& layout) {
  const BoundOperand storage = binder.denseInput(fields.storage());
  require(storage.type == ElementType::Float32 && storage.bytes() == layout.bytes(),
          "storage for the whole matrix");
  return storage.address;
}

bool hasRowsOf(const BoundOperand& operand, int64_t length) {
  return operand.type == ElementType::Float32 && operand.rank > 0 &&
         operand.shape[operand.rank - 1] == length;
}

class BlockedMatMulThunk final : public Thunk {
 public:
  BlockedMatMulThunk(const fb::BlockedMatMul& fields, const Loader& loader)
      : fields_(fields),
        layout_(layoutOf(*fields.b())),
        epilogue_(fields.epilogue(), loader.isa()) {
    require(layout_.format != cpu::BlockFormat::Float32, "weights in fewer than 32 bits");
  }

  void bind(Binder& binder) override {
    const BoundOperand a = binder.input(fields_.a());
    const BoundOperand y = binder.output(fields_.y());
    const int64_t rows = y.count / layout_.columns;
    require(hasRowsOf(a, layout_.depth) && hasRowsOf(y, layout_.columns) &&
                a.count / layout_.depth == rows,
            "rows that suit the matrix");
    kernel_ = cpu::BlockedMatMulKernel(
        {layout_, rows, a.rowStride(), y.rowStride(), fields_.roundsInputs()}, binder.isa(),
        binder.workerCount());
    epilogue_.bind(binder, y, kernel_.scratchBytes());
    constexpr int64_t kMaxFlops = int64_t{1} << 60;
    if (y.count < kMaxFlops / layout_.depth) binder.countFlops(2 * y.count * layout_.depth);
    a_ = a.address;
    b_ = bindMatrix(binder, *fields_.b(), layout_);
    y_ = y.address;
  }

  void run(Executor& executor) override {
    kernel_.run(executor.cpu, a_.get<float>(), b_.get(), y_.get<float>(),
                epilogue_.resolve(executor.cpu));
  }

 private:
  const fb::BlockedMatMul& fields_;
  cpu::BlockedLayout layout_;
  BoundEpilogue epilogue_;
  cpu::BlockedMatMulKernel kernel_;
  Address a_;
  Address b_;
  Address y_;
};

class GatherColumnsThunk final : public Thunk {
 public:
  explicit GatherColumnsThunk(const fb::GatherColumns& fields)
      : fields_(fields), layout_(layoutOf(*fields.matrix())) {}

  void bind(Binder& binder) override {
    const BoundOperand indices = binder.denseInput(fields_.indices());
    const BoundOperand y = binder.denseOutput(fields_.y());
    require(indices.type == ElementType::Int64 && hasRowsOf(y, layout_.depth) &&
                y.count / layout_.depth == indices.count,
            "a row for each int64 index");
    count_ = indices.count;
    matrix_ = bindMatrix(binder, *fields_.matrix(), layout_);
    indices_ = indices.address;
    y_ = y.address;
  }

  void run(Executor& executor) override {
    const std::span<const int64_t> indices(indices_.get<int64_t>(), count_);
    const int64_t bound = layout_.columns;
    for (const int64_t index : indices) {
      if (index >= -bound && index < bound) continue;
      fail(RLX_RUN_FAILED, "index %" PRId64 " is out of range for an axis of extent %" PRId64,
           index, bound);
    }
    constexpr int64_t kIndicesPerTask = 8;
    const cpu::Split tasks = cpu::splitAtMost(count_, 1, kIndicesPerTask);
    cpu::parallelFor(executor.cpu, tasks.parts, [&](int64_t task, int) {
      for (int64_t row = tasks[task].begin; row < tasks[task].end; ++row) {
        cpu::readColumn(executor.cpu.isa, layout_, matrix_.get(), (indices[row] + bound) % bound,
                        y_.get<float>() + row * layout_.depth);
      }
    });
  }

 private:
  const fb::GatherColumns& fields_;
  cpu::BlockedLayout layout_;
  int64_t count_ = 0;
  Address matrix_;
  Address indices_;
  Address y_;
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
