// Gathers, scatters, and blocks whose starts are data.
#include <algorithm>
#include <array>
#include <cinttypes>

#include "kernels/cpu/elementwise/copy.h"
#include "kernels/cpu/indexing/gather.h"
#include "kernels/cpu/indexing/scatter.h"
#include "runtime/thunks/checks/indexed_operands.h"
#include "runtime/thunks/families.h"
#include "runtime/thunks/selection.h"

namespace rlx::runtime {
namespace {

void report(const cpu::IndexFault& fault) {
  if (!fault) return;
  fail(RLX_RUN_FAILED, "index %" PRId64 " is out of range for an axis of extent %" PRId64,
       fault->index, fault->bound);
}

class GatherThunk final : public Thunk {
 public:
  explicit GatherThunk(const fb::Gather& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const IndexedOperands operands = bindGather(fields_, binder);
    shape_ = operands.byTuples(*fields_.tuples());
    at_ = addressesOf(operands);
  }

  void run(Executor& executor) override {
    report(cpu::gatherSlices(executor.cpu, shape_, at_.data.get(), at_.indices.get(),
                             at_.picked.get()));
  }

 private:
  const fb::Gather& fields_;
  cpu::SliceIndexing shape_;
  IndexedAddresses at_;
};

class GatherElementsThunk final : public Thunk {
 public:
  explicit GatherElementsThunk(const fb::GatherElements& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const IndexedOperands operands = bindGather(fields_, binder);
    shape_ = operands.byElements(fields_.axis());
    at_ = addressesOf(operands);
  }

  void run(Executor& executor) override {
    report(cpu::gatherElements(executor.cpu, shape_, at_.data.get(), at_.indices.get(),
                               at_.picked.get()));
  }

 private:
  const fb::GatherElements& fields_;
  cpu::ElementIndexing shape_;
  IndexedAddresses at_;
};

class ScatterThunk final : public Thunk {
 public:
  explicit ScatterThunk(const fb::Scatter& fields)
      : fields_(fields), tuples_(fields.tuples()), mode_(static_cast<ScatterMode>(fields.mode())) {}

  void bind(Binder& binder) override {
    const IndexedOperands operands = bindScatter(fields_, binder);
    if (tuples_ != nullptr) {
      slices_ = operands.byTuples(*tuples_);
    } else {
      elements_ = operands.byElements(fields_.axis());
    }
    at_ = addressesOf(operands);
  }

  void run(Executor& /*executor*/) override {
    const std::byte* indices = at_.indices.get();
    const std::byte* updates = at_.picked.get();
    report(tuples_ != nullptr
               ? cpu::scatterSlices(slices_, mode_, indices, updates, at_.data.get())
               : cpu::scatterElements(elements_, mode_, indices, updates, at_.data.get()));
  }

 private:
  const fb::Scatter& fields_;
  const fb::TupleIndexing* tuples_;
  ScatterMode mode_;
  cpu::SliceIndexing slices_;
  cpu::ElementIndexing elements_;
  IndexedAddresses at_;
};

/// Copies between a block and a tensor of its shape, in either direction.
class BlockThunk final : public Thunk {
 public:
  BlockThunk(const fb::Block& block, const fb::Operand& part, bool updates)
      : block_(block), partField_(part), updates_(updates), startCount_(block.axes()->size()) {
    require(startCount_ <= kMaxRank && startCount_ == block.starts()->size(),
            "a start for each axis");
  }

  void bind(Binder& binder) override {
    const BoundOperand data = updates_ ? binder.output(block_.data()) : binder.input(block_.data());
    const BoundOperand part = updates_ ? binder.input(&partField_) : binder.output(&partField_);
    require(data.type == part.type, "elements of one type");
    require(std::ranges::equal(part.extents(), data.extents(), std::less_equal()),
            "a block inside its tensor");
    bindStarts(binder, data, part);
    copy_ = cpu::StridedCopy({.rank = part.rank,
                              .extents = part.shape,
                              .sourceStrides = updates_ ? part.strides : data.strides,
                              .targetStrides = updates_ ? data.strides : part.strides,
                              .elementSize = elementSize(part.type)},
                             binder.isa());
    data_ = data.address;
    part_ = part.address;
  }

  void run(Executor& executor) override {
    std::byte* block = data_.get();
    for (const Start& start : std::span(starts_).first(startCount_)) {
      const int64_t given =
          start.isWide ? *start.address.get<int64_t>() : *start.address.get<int32_t>();
      block += std::clamp<int64_t>(given, 0, start.last) * start.strideBytes;
    }
    copy_.run(executor.cpu, updates_ ? part_.get() : block, updates_ ? block : part_.get());
  }

 private:
  struct Start {
    Address address;
    bool isWide = false;
    int64_t last = 0;
    int64_t strideBytes = 0;
  };

  void bindStarts(Binder& binder, const BoundOperand& data, const BoundOperand& part) {
    int previous = -1;
    for (uint32_t index = 0; index < startCount_; ++index) {
      const int axis = block_.axes()->Get(index);
      require(previous < axis && axis < data.rank, "ascending axes");
      previous = axis;
      const BoundOperand start = binder.input(block_.starts()->Get(index));
      const bool isWide = start.type == ElementType::Int64;
      require(start.count == 1 && (isWide || start.type == ElementType::Int32),
              "an int32 or int64 start");
      // The strides of an empty tensor, and that of an axis of extent 1, are arbitrary.
      const int64_t last = part.count == 0 ? 0 : data.shape[axis] - part.shape[axis];
      starts_[index] = {start.address, isWide, last,
                        last == 0 ? 0 : data.strides[axis] * elementSize(data.type)};
    }
  }

  const fb::Block& block_;
  const fb::Operand& partField_;
  bool updates_;
  uint32_t startCount_;
  std::array<Start, kMaxRank> starts_;
  Address data_;
  Address part_;
  cpu::StridedCopy copy_;
};

}  // namespace

std::unique_ptr<Thunk> makeIndexingThunk(const fb::Thunk& thunk, Loader& loader) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::Gather: return std::make_unique<GatherThunk>(*thunk.kind_as_Gather());
    case fb::ThunkKind::GatherElements:
      return std::make_unique<GatherElementsThunk>(*thunk.kind_as_GatherElements());
    case fb::ThunkKind::Scatter: return std::make_unique<ScatterThunk>(*thunk.kind_as_Scatter());
    case fb::ThunkKind::DynamicSlice: {
      const fb::DynamicSlice& fields = *thunk.kind_as_DynamicSlice();
      return std::make_unique<BlockThunk>(*fields.block(), *fields.result(), false);
    }
    case fb::ThunkKind::DynamicUpdateSlice: {
      const fb::DynamicUpdateSlice& fields = *thunk.kind_as_DynamicUpdateSlice();
      return std::make_unique<BlockThunk>(*fields.block(), *fields.update(), true);
    }
    default: return makeSelectionThunk(thunk, loader);
  }
}

}  // namespace rlx::runtime
