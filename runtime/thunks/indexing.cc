// Gathers and scatters.
#include <cinttypes>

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

}  // namespace

std::unique_ptr<Thunk> makeIndexingThunk(const fb::Thunk& thunk, Loader& loader) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::Gather: return std::make_unique<GatherThunk>(*thunk.kind_as_Gather());
    case fb::ThunkKind::GatherElements:
      return std::make_unique<GatherElementsThunk>(*thunk.kind_as_GatherElements());
    case fb::ThunkKind::Scatter: return std::make_unique<ScatterThunk>(*thunk.kind_as_Scatter());
    default: return makeSelectionThunk(thunk, loader);
  }
}

}  // namespace rlx::runtime
