#include <cinttypes>
#include <cmath>
#include <optional>

#include "kernels/cpu/ordering/arg_reduce.h"
#include "kernels/cpu/ordering/histogram.h"
#include "kernels/cpu/ordering/keys.h"
#include "kernels/cpu/ordering/top_k.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

BoundOperand bindOrderable(Binder& binder, const fb::Operand* operand) {
  const BoundOperand x = binder.denseInput(operand);
  require(cpu::isOrderable(x.type), "a type that can be ordered");
  return x;
}

BoundOperand bindIntegers(Binder& binder, const fb::Operand* operand) {
  const BoundOperand result = binder.denseOutput(operand);
  require(result.type == ElementType::Int64, "an int64 result");
  return result;
}

class ArgReduceThunk final : public Thunk {
 public:
  explicit ArgReduceThunk(const fb::ArgReduce& fields)
      : fields_(fields), options_{fields.greatest(), fields.lastIndex()} {}

  void bind(Binder& binder) override {
    const BoundOperand x = bindOrderable(binder, fields_.x());
    const BoundOperand indices = bindIntegers(binder, fields_.indices());
    shape_ = x.around(fields_.axis());
    require(indices.count == shape_.outer * shape_.inner, "an index for each line");
    require(shape_.axis > 0 || indices.count == 0, "lines that are not empty");
    type_ = x.type;
    x_ = x.address;
    indices_ = indices.address;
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
    const BoundOperand x = bindOrderable(binder, fields_.x());
    const BoundOperand values = binder.denseOutput(fields_.values());
    const BoundOperand indices = bindIntegers(binder, fields_.indices());
    const AxisShape shape = x.around(fields_.axis());
    const AxisShape kept = values.around(fields_.axis());
    require(values.type == x.type && indices.hasShapeOf(values), "an index for each value");
    require(kept.outer == shape.outer && kept.inner == shape.inner && kept.axis <= shape.axis,
            "the start of each line");
    if (shape.axis > cpu::TopK::kLongestAxis) {
      fail(RLX_RUN_FAILED,
           "an axis of %" PRId64 " elements is too long to sort: the limit is %" PRId64, shape.axis,
           cpu::TopK::kLongestAxis);
    }
    kernel_.emplace(x.type, shape, kept.axis, fields_.descending());
    binder.needScratch(kernel_->scratchBytes(binder.workerCount()));
    x_ = x.address;
    values_ = values.address;
    indices_ = indices.address;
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
      : fields_(fields), options_{.min = fields.min(), .max = fields.max()} {
    require(std::isfinite(options_.max - options_.min) && options_.min <= options_.max,
            "a finite range");
  }

  void bind(Binder& binder) override {
    x_ = bindOrderable(binder, fields_.x());
    const BoundOperand counts = bindIntegers(binder, fields_.counts());
    require(counts.count > 0, "at least one bin");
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
