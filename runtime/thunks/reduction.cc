#include <optional>

#include "kernels/cpu/reduction/cumulative.h"
#include "kernels/cpu/reduction/norm.h"
#include "kernels/cpu/reduction/reduce.h"
#include "kernels/cpu/reduction/softmax.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

void requireAlike(const BoundOperand& x, const BoundOperand& y) {
  require(y.type == x.type && y.hasShapeOf(x), "a result like its operand");
}

cpu::Reduce makeKernel(const fb::Reduce& fields, cpu::Isa isa, const BoundOperand& x,
                       const BoundOperand& y) {
  const auto reduction = static_cast<Reduction>(fields.reduction());
  require(isValid(reduction), "a known reduction");
  require(fields.firstAxis() <= fields.endAxis() && fields.endAxis() <= x.rank, "a run of axes");
  AxisShape shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    int64_t& later = axis < fields.endAxis() ? shape.axis : shape.inner;
    (axis < fields.firstAxis() ? shape.outer : later) *= x.shape[axis];
  }
  require(y.count == shape.outer * shape.inner, "a result for each reduced line");
  require(y.type == x.type || y.type == computeTypeOf(x.type), "a reduction's result type");
  return {isa, reduction, x.type, y.type, shape};
}

cpu::Cumulative makeKernel(const fb::Cumulative& fields, cpu::Isa isa, const BoundOperand& x,
                           const BoundOperand& y) {
  const auto reduction = static_cast<Reduction>(fields.reduction());
  require(hasRunningForm(reduction), "a known running reduction");
  requireAlike(x, y);
  return {isa, {reduction, fields.exclusive(), fields.reverse()}, x.type, x.around(fields.axis())};
}

cpu::Softmax makeKernel(const fb::Softmax& fields, cpu::Isa isa, const BoundOperand& x,
                        const BoundOperand& y) {
  require(isFloat(x.type), "a softmax of floats");
  requireAlike(x, y);
  return {isa, fields.logarithm(), x.type, x.around(fields.axis())};
}

/// A thunk whose kernel object is made at bind, and maps a dense x to a dense y.
template <typename Fields, typename Kernel>
class AxisThunk final : public Thunk {
 public:
  explicit AxisThunk(const Fields& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const BoundOperand x = binder.denseInput(fields_.x());
    const BoundOperand y = binder.denseOutput(fields_.y());
    kernel_ = makeKernel(fields_, binder.isa(), x, y);
    binder.needScratch(kernel_->scratchBytes(binder.workerCount()));
    x_ = x.address;
    y_ = y.address;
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
    const BoundOperand x = binder.denseInput(fields_.x());
    const BoundOperand y = binder.denseOutput(fields_.y());
    require(isFloat(x.type), "a norm of floats");
    requireAlike(x, y);
    const AxisShape shape = x.around(x.rank - 1);
    const auto bindRow = [&](const fb::Operand* operand) {
      if (operand == nullptr) return Address{};
      const BoundOperand row = binder.denseInput(operand);
      require(row.type == x.type && row.count == shape.axis, "a scale or bias for each column");
      return row.address;
    };
    x_ = x.address;
    scale_ = bindRow(fields_.scale());
    bias_ = bindRow(fields_.bias());
    y_ = y.address;
    const cpu::NormOptions options{fields_.subtractsMean(), fields_.epsilon()};
    kernel_.emplace(binder.isa(), options, x.type, shape.outer, shape.axis);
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
