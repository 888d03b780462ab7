// Branches, groups, and the stacking of rows whose number or shape is not known beforehand.
#include <algorithm>
#include <cinttypes>
#include <vector>

#include "runtime/execution/schedule.h"
#include "runtime/thunks/families.h"
#include "runtime/thunks/loop.h"

namespace rlx::runtime {
namespace {

class CaseThunk final : public Thunk {
 public:
  CaseThunk(const fb::Case& fields, Loader& loader) : fields_(fields) {
    require(!fields.branches()->empty(), "a branch");
    branches_.reserve(fields.branches()->size());
    for (const uint32_t branch : *fields.branches()) branches_.emplace_back(branch, loader);
  }

  void bind(Binder& binder) override {
    for (Schedule& branch : branches_) branch.invalidate();
    const BoundOperand index = binder.input(fields_.index());
    isBool_ = index.type == ElementType::Bool;
    require(index.count == 1 && (isBool_ || index.type == ElementType::Int64), "one index");
    index_ = index.address;
  }

  void run(Executor& executor) override {
    const int64_t index =
        isBool_ ? executor.fetch<uint8_t>(index_.get()) : executor.fetch<int64_t>(index_.get());
    Schedule& branch = branches_[std::clamp<int64_t>(index, 0, std::ssize(branches_) - 1)];
    Schedule::Visit(branch, executor).runAll();
  }

 private:
  const fb::Case& fields_;
  std::vector<Schedule> branches_;
  Address index_;
  bool isBool_ = false;
};

class GroupThunk final : public Thunk {
 public:
  GroupThunk(const fb::Group& fields, Loader& loader) : body_(fields.body(), loader) {}

  void bind(Binder& /*binder*/) override { body_.invalidate(); }
  void run(Executor& executor) override { Schedule::Visit(body_, executor).runAll(); }

 private:
  Schedule body_;
};

class AppendThunk final : public Thunk {
 public:
  AppendThunk(const fb::Append& fields, Loader& loader)
      : fields_(fields), stack_(loader.executor.buffers.at(fields.stack())) {
    require(stack_.isGrowable, "a growable stack");
    require(fields.symbols()->size() == fields.extents()->size(), "an extent for each symbol");
    for (const uint32_t symbol : *fields.symbols()) extents_.push_back({loader.symbol(symbol)});
  }

  void bind(Binder& binder) override {
    const BoundOperand row = binder.denseInput(fields_.row());
    const BoundOperand trip = binder.input(fields_.trip());
    require(trip.type == ElementType::Int64 && trip.count == 1, "one trip number");
    row_ = row.address;
    rowBytes_ = row.bytes();
    trip_ = trip.address;
    for (uint32_t index = 0; index < extents_.size(); ++index) {
      extents_[index].value = binder.value(fields_.extents()->Get(index));
    }
  }

  void run(Executor& executor) override {
    const auto trip = executor.fetch<int64_t>(trip_.get());
    for (const Extent& extent : extents_) {
      if (trip == 0) executor.dims.setSymbol(extent.symbol, extent.value);
      if (executor.dims.symbol(extent.symbol) == extent.value) continue;
      fail(RLX_RUN_FAILED,
           "a stacked output has an extent of %" PRId64 " on trip 0 but %" PRId64
           " on trip %" PRId64,
           executor.dims.symbol(extent.symbol), extent.value, trip);
    }
    if (rowBytes_ == 0) return;
    int64_t start = 0;
    require(
        trip >= 0 && !__builtin_mul_overflow(trip, rowBytes_, &start) && start < kMaxBufferBytes,
        "a possible trip number");
    executor.buffers.grow(stack_, start + rowBytes_);
    executor.buffers.copy(stack_.address + start, row_.get(), rowBytes_);
  }

 private:
  struct Extent {
    uint32_t symbol;
    int64_t value = 0;
  };

  const fb::Append& fields_;
  Buffer& stack_;
  std::vector<Extent> extents_;
  Address row_;
  Address trip_;
  int64_t rowBytes_ = 0;
};

}  // namespace

std::unique_ptr<Thunk> makeControlThunk(const fb::Thunk& thunk, Loader& loader) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::Case: return std::make_unique<CaseThunk>(*thunk.kind_as_Case(), loader);
    case fb::ThunkKind::Loop: return std::make_unique<LoopThunk>(*thunk.kind_as_Loop(), loader);
    case fb::ThunkKind::Group: return std::make_unique<GroupThunk>(*thunk.kind_as_Group(), loader);
    case fb::ThunkKind::Append:
      return std::make_unique<AppendThunk>(*thunk.kind_as_Append(), loader);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
