// Matmul and convolution of 8-bit integers.
#include "kernels/cpu/integer/product.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/epilogue.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

std::optional<Quantization> readQuantization(const fb::Quantization* stored) {
  if (stored == nullptr) return {};
  const Quantization quantization{static_cast<ElementType>(stored->elementType()), stored->scale(),
                                  stored->zero()};
  require(quantization.isValid(), "a scale and a zero point of 8-bit integers");
  return quantization;
}

ElementType typeOf(const std::optional<Quantization>& quantization) {
  return quantization ? quantization->type : ElementType::Float32;
}

Address bindColumns(Binder& binder, const fb::Operand* field, ElementType type, int64_t columns) {
  if (field == nullptr) return {};
  const BoundOperand operand = binder.denseInput(field);
  require(operand.type == type && operand.count == columns, "a number for each column");
  return operand.address;
}

class IntegerProductThunk final : public Thunk {
 public:
  /// A matmul has no window.
  IntegerProductThunk(const fb::IntegerProduct& fields, const WindowFields* window, int64_t groups,
                      const fb::Operand* winogradWeights, const Loader& loader)
      : fields_(fields),
        window_(window),
        groups_(groups),
        winogradField_(winogradWeights),
        epilogue_(fields.epilogue(), loader),
        factors_{.quantization = readQuantization(fields.xQuantization()),
                 .appliesScale = fields.appliesScale()},
        output_{.rounding = readQuantization(fields.rounding()),
                .roundedScale = fields.roundedScale(),
                .residual = readQuantization(fields.residualQuantization()),
                .result = readQuantization(fields.yQuantization())} {
    const bool hasResidual =
        fields.epilogue() != nullptr && fields.epilogue()->residual() != nullptr;
    require(groups > 0 && (hasResidual || !output_.rounding), "a sound integer product");
  }

  void bind(Binder& binder) override {
    const BoundOperand x = binder.denseInput(fields_.x());
    const BoundOperand y = binder.output(fields_.y());
    const ElementType resultType =
        fields_.scales() != nullptr ? typeOf(output_.result) : ElementType::Int32;
    require(x.type == typeOf(factors_.quantization) && y.type == resultType && x.rank > 0 &&
                y.rank == x.rank,
            "the operands of an integer product");
    const int64_t channels = lastExtent(x);
    const int64_t columns = lastExtent(y);
    require(channels > 0 && columns > 0 && channels % groups_ == 0 && columns % groups_ == 0,
            "whole groups");
    const cpu::Window window = window_ != nullptr ? bindWindow(binder, *window_, x, y)
                                                  : cpu::Window{.batch = x.count / channels};
    require(window.outputPixels() == y.count / columns, "as many rows as the product has");
    const cpu::FilterShape filter{window.taps(), groups_, channels / groups_, columns / groups_};
    requireModest({filter.taps, filter.groupInputs, columns});
    const BoundOperand weights = binder.denseInput(fields_.weights());
    require(weights.type == ElementType::Uint64 &&
                weights.bytes() == cpu::integer::WeightLayout(filter).bytes,
            "weights that suit the product");
    if (winogradField_ != nullptr) {
      const BoundOperand points = binder.denseInput(winogradField_);
      require(points.type == ElementType::Int16 &&
                  points.count == cpu::integer::winogradElements(filter),
              "Winograd's weights for the product");
      winogradWeights_ = points.address;
    }

    kernel_ = cpu::integer::ProductKernel(window, filter, !factors_.quantization, binder.isa(),
                                          binder.workerCount(), winogradField_ != nullptr);
    epilogue_.bind(binder, y, kernel_.scratchBytes(), typeOf(output_.residual));
    requireModest({filter.taps * filter.groupInputs >> 12, y.count});
    binder.countFlops(2 * y.count * filter.taps * filter.groupInputs);
    weightZeros_ = bindColumns(binder, fields_.weightZeros(), ElementType::Int32, columns);
    offsets_ = bindColumns(binder, fields_.offsets(), ElementType::Int32, columns);
    scales_ = bindColumns(binder, fields_.scales(), ElementType::Float32, columns);
    x_ = x.address;
    weights_ = weights.address;
    y_ = y.address;
    output_.yStride = y.rowStride();
  }

  void run(Executor& executor) override {
    factors_.x = x_.get();
    factors_.weights = weights_.get();
    factors_.weightZeros = weightZeros_.getOrNull<int32_t>();
    factors_.winogradWeights = winogradWeights_.getOrNull<int16_t>();
    output_.offsets = offsets_.getOrNull<int32_t>();
    output_.scales = scales_.getOrNull<float>();
    output_.epilogue = epilogue_.resolve(executor.cpu);
    output_.y = y_.get();
    kernel_.run(executor.cpu, factors_, output_);
  }

 private:
  const fb::IntegerProduct& fields_;
  const WindowFields* window_;
  int64_t groups_;
  const fb::Operand* winogradField_;
  BoundEpilogue epilogue_;
  cpu::integer::Factors factors_;
  cpu::integer::Output output_;
  cpu::integer::ProductKernel kernel_;
  Address x_;
  Address weights_;
  Address winogradWeights_;
  Address weightZeros_;
  Address offsets_;
  Address scales_;
  Address y_;
};

}  // namespace

std::unique_ptr<Thunk> makeQuantizedThunk(const fb::Thunk& thunk, Loader& loader) {
  if (const auto* fields = thunk.kind_as_IntegerMatMul()) {
    return std::make_unique<IntegerProductThunk>(*fields->product(), nullptr, 1, nullptr, loader);
  }
  if (const auto* fields = thunk.kind_as_IntegerConvolution()) {
    return std::make_unique<IntegerProductThunk>(
        *fields->product(), fields->window(), fields->groups(), fields->winogradWeights(), loader);
  }
  return nullptr;
}

}  // namespace rlx::runtime
