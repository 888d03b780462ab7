#include <optional>

#include "kernels/cpu/ordering/arg_reduce.h"
#include "kernels/cpu/ordering/histogram.h"
#include "kernels/cpu/ordering/top_k.h"
#include "runtime/thunks/checks/axis_operands.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

class ArgReduceThunk final : public Thunk {
 public:
  explicit ArgReduceThunk(const fb::ArgReduce& fields)
      : fields_(fields), options_{fields.greatest(), fields.lastIndex()} {}

  void bind(Binder& binder) override {
    const LineOperands lines = bindLines(fields_, binder);
    shape_ = lines.shape;
    type_ = lines.x.type;
    x_ = lines.x.address;
    indices_ = lines.y.address;
  }

  void run(Executor& executor) override {
    cpu::argReduce(executor.cpu, options_, type_, shape_, x_.get(), indices_.get<int64_t>());
  }

 private:
  const fb::ArgReduce& fields_;
  cpu::ArgReduceOptions options_;
  ElementType type_ = ElementType::Float32;
  AxisShape shape_;
  Address x_;
  Address indices_;
};

class TopKThunk final : public Thunk {
 public:
  explicit TopKThunk(const fb::TopK& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const TopKOperands lines = bindTopKOperands(fields_, binder, cpu::TopK::kLongestAxis);
    kernel_.emplace(lines.x.type, lines.shape, lines.k, fields_.descending());
    binder.needScratch(kernel_->scratchBytes(binder.workerCount()));
    x_ = lines.x.address;
    values_ = lines.y.address;
    indices_ = lines.indices;
  }

  void run(Executor& executor) override {
    if (kernel_) kernel_->run(executor.cpu, x_.get(), values_.get(), indices_.get<int64_t>());
  }

 private:
  const fb::TopK& fields_;
  Address x_;
  Address values_;
  Address indices_;
  std::optional<cpu::TopK> kernel_;
};

class HistogramThunk final : public Thunk {
 public:
  explicit HistogramThunk(const fb::Histogram& fields)
      : fields_(fields), options_{.min = fields.min(), .max = fields.max()} {}

  void bind(Binder& binder) override {
    const auto [x, counts] = bindHistogramOperands(fields_, binder);
    x_ = x;
    options_.bins = counts.count;
    counts_ = counts.address;
    binder.needScratch(cpu::histogramScratchBytes(counts.count, binder.workerCount()));
  }

  void run(Executor& executor) override {
    cpu::histogram(executor.cpu, options_, x_.type, x_.address.get(), x_.count,
                   counts_.get<int64_t>());
  }

 private:
  const fb::Histogram& fields_;
  cpu::HistogramOptions options_;
  BoundOperand x_;
  Address counts_;
};

}  // namespace

std::unique_ptr<Thunk> makeOrderingThunk(const fb::Thunk& thunk, Loader& /*loader*/) {
  if (const auto* fields = thunk.kind_as_ArgReduce()) {
    return std::make_unique<ArgReduceThunk>(*fields);
  }
  if (const auto* fields = thunk.kind_as_TopK()) return std::make_unique<TopKThunk>(*fields);
  if (const auto* fields = thunk.kind_as_Histogram()) {
    return std::make_unique<HistogramThunk>(*fields);
  }
  return nullptr;
}

}  // namespace rlx::runtime
