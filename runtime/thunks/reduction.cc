#include <optional>

#include "kernels/cpu/reduction/cumulative.h"
#include "kernels/cpu/reduction/norm.h"
#include "kernels/cpu/reduction/reduce.h"
#include "kernels/cpu/reduction/softmax.h"
#include "runtime/thunks/checks/axis_operands.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

cpu::Reduce makeKernel(const fb::Reduce& fields, cpu::Isa /*isa*/, const LineOperands& lines) {
  return {static_cast<Reduction>(fields.reduction()), lines.x.type, lines.y.type, lines.shape};
}

cpu::Cumulative makeKernel(const fb::Cumulative& fields, cpu::Isa isa, const LineOperands& lines) {
  const auto reduction = static_cast<Reduction>(fields.reduction());
  return {isa, {reduction, fields.exclusive(), fields.reverse()}, lines.x.type, lines.shape};
}

cpu::Softmax makeKernel(const fb::Softmax& fields, cpu::Isa isa, const LineOperands& lines) {
  return {isa, fields.logarithm(), lines.x.type, lines.shape};
}

/// A thunk whose kernel object is made at bind, and maps a dense x to a dense y.
template <typename Fields, typename Kernel>
class AxisThunk final : public Thunk {
 public:
  explicit AxisThunk(const Fields& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const LineOperands lines = bindLines(fields_, binder);
    kernel_ = makeKernel(fields_, binder.isa(), lines);
    binder.needScratch(kernel_->scratchBytes(binder.workerCount()));
    x_ = lines.x.address;
    y_ = lines.y.address;
  }

  void run(Executor& executor) override {
    if (kernel_) kernel_->run(executor.cpu, x_.get(), y_.get());
  }

 private:
  const Fields& fields_;
  Address x_;
  Address y_;
  std::optional<Kernel> kernel_;
};

class NormThunk final : public Thunk {
 public:
  explicit NormThunk(const fb::Norm& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const NormOperands lines = bindLines(fields_, binder);
    x_ = lines.x.address;
    scale_ = lines.scale;
    bias_ = lines.bias;
    y_ = lines.y.address;
    const cpu::NormOptions options{fields_.subtractsMean(), fields_.epsilon()};
    kernel_.emplace(binder.isa(), options, lines.x.type, lines.shape.outer, lines.shape.axis);
    binder.needScratch(kernel_->scratchBytes(binder.workerCount()));
  }

  void run(Executor& executor) override {
    if (kernel_)
      kernel_->run(executor.cpu, x_.get(), scale_.getOrNull(), bias_.getOrNull(), y_.get());
  }

 private:
  const fb::Norm& fields_;
  Address x_;
  Address scale_;
  Address bias_;
  Address y_;
  std::optional<cpu::Norm> kernel_;
};

}  // namespace

std::unique_ptr<Thunk> makeReductionThunk(const fb::Thunk& thunk, Loader& /*loader*/) {
  if (const auto* fields = thunk.kind_as_Reduce()) {
    return std::make_unique<AxisThunk<fb::Reduce, cpu::Reduce>>(*fields);
  }
  if (const auto* fields = thunk.kind_as_Cumulative()) {
    return std::make_unique<AxisThunk<fb::Cumulative, cpu::Cumulative>>(*fields);
  }
  if (const auto* fields = thunk.kind_as_Softmax()) {
    return std::make_unique<AxisThunk<fb::Softmax, cpu::Softmax>>(*fields);
  }
  if (const auto* fields = thunk.kind_as_Norm()) return std::make_unique<NormThunk>(*fields);
  return nullptr;
}

}  // namespace rlx::runtime
