#include "runtime/thunks/provided.h"

#include <dlfcn.h>

#include <algorithm>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/clamp.h"
#include "runtime/onednn/provider.h"
#include "runtime/plan/plan.h"
#include "runtime/system/module.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/epilogue.h"

namespace rlx::runtime {
namespace {

constexpr const char* kModuleName = "librlx_onednn.so";

std::unique_ptr<ProvidedProduct> makeProduct() {
  void* entry = loadModuleEntry(kModuleName, "rlx_make_onednn_product");
  if (entry == nullptr) {
    fail(RLX_UNAVAILABLE,
         "the plan is for oneDNN, but the oneDNN module can't be loaded: %s\n"
         "  install %s beside librlx, or compile the model without --kernels onednn and "
         "--precision bf16",
         dlerror(), kModuleName);
  }
  std::unique_ptr<ProvidedProduct> product(
      reinterpret_cast<MakeProvidedProduct>(entry)(kProviderInterface));
  if (product == nullptr) fail(RLX_UNAVAILABLE, "%s is from another version of rlx", kModuleName);
  return product;
}

/// What a MatMul and a Convolution have in common.
struct ProductFields {
  const fb::Operand* x;
  const fb::Operand* weights;
  const fb::Operand* y;
  fb::WeightLayout layout;
  const fb::Epilogue* epilogue;
  const fb::Convolution* convolution = nullptr;
};

class ProvidedThunk final : public Thunk {
 public:
  ProvidedThunk(const ProductFields& fields, const Loader& loader)
      : fields_(fields), epilogue_(fields.epilogue, loader), product_(makeProduct()) {}

  void bind(Binder& binder) override {
    const BoundOperand x = binder.denseInput(fields_.x);
    const BoundOperand weights = binder.denseInput(fields_.weights);
    const BoundOperand y = binder.denseOutput(fields_.y);
    require(x.type == ElementType::Float32 && y.type == x.type && x.rank >= 2 && y.rank >= 2 &&
                (weights.type == x.type || weights.type == ElementType::Bfloat16),
            "a product of float32");
    ProvidedShape shape = shapeOf(binder, x, y);
    const int64_t depth = shape.filter.taps * shape.filter.groupInputs;
    columns_ = shape.filter.outputs();
    requireModest({depth, columns_});
    requireModest({depth >> 12, y.count});
    require(weights.count > 0 && weights.count == depth * columns_,
            "weights that suit the product");
    rows_ = y.count / columns_;
    shape.isBfloat16 = weights.type == ElementType::Bfloat16;
    shape.workers = binder.workerCount();
    if (const fb::Epilogue* epilogue = fields_.epilogue) {
      shape.hasBias = epilogue->bias() != nullptr;
      shape.addsToResult = epilogue->residual() != nullptr;
    }
    if (rows_ > 0) check(product_->bind(shape));
    epilogue_.bind(binder, y, product_->scratchBytes());
    binder.countFlops(2 * y.count * depth);
    x_ = x.address;
    weights_ = weights.address;
    y_ = y.address;
  }

  void run(Executor& executor) override {
    if (rows_ == 0) return;
    const cpu::Epilogue& epilogue = epilogue_.resolve(executor.cpu);
    auto* y = y_.get<float>();
    if (epilogue.residual != nullptr && epilogue.residual != y) {
      forEachBand(executor.cpu, [&](cpu::IndexRange rows, int /*worker*/) {
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          std::copy_n(epilogue.from(row, 0).residual, columns_, y + row * columns_);
        }
      });
    }
    check(product_->run(executor.cpu, {x_.get<float>(), weights_.get(), epilogue.bias, y}));
    const bool clamps =
        epilogue.lowest != cpu::Epilogue().lowest || epilogue.highest != cpu::Epilogue().highest;
    if (!clamps && epilogue.finish == nullptr) return;
    forEachBand(executor.cpu, [&](cpu::IndexRange rows, int worker) {
      if (clamps)
        cpu::clampAll(executor.cpu.isa, y + rows.begin * columns_, rows.size() * columns_,
                      epilogue.lowest, epilogue.highest);
      epilogue.finishBlock(rows, {0, columns_}, worker);
    });
  }

 private:
  static void check(const char* message) {
    if (message != nullptr) fail(RLX_RUN_FAILED, "oneDNN: %s", message);
  }

  ProvidedShape shapeOf(Binder& binder, const BoundOperand& x, const BoundOperand& y) const {
    const AxisShape left = x.around(x.rank - 1);
    const AxisShape result = y.around(y.rank - 1);
    if (fields_.convolution == nullptr) {
      require(left.outer == result.outer, "a result for each row");
      return {.window = {.batch = left.outer},
              .filter = {.groupInputs = left.axis, .groupOutputs = result.axis}};
    }
    const cpu::Window window = bindWindow(binder, *fields_.convolution->window(), x, y);
    const int64_t groups = fields_.convolution->groups();
    require(groups > 0 && left.axis % groups == 0 && result.axis % groups == 0, "whole groups");
    return {.spatialAxes = x.rank - 2,
            .window = window,
            .filter = {window.taps(), groups, left.axis / groups, result.axis / groups}};
  }

  template <typename Body>
  void forEachBand(const cpu::Context& context, const Body& body) const {
    constexpr int64_t kBandElements = int64_t{32} * 1024;
    const cpu::Split bands = cpu::splitAtMost(rows_, 1, kBandElements / columns_);
    cpu::parallelFor(context, bands.parts,
                     [&](int64_t band, int worker) { body(bands[band], worker); });
  }

  ProductFields fields_;
  BoundEpilogue epilogue_;
  std::unique_ptr<ProvidedProduct> product_;
  Address x_;
  Address weights_;
  Address y_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

}  // namespace

std::unique_ptr<Thunk> makeProvidedThunk(const fb::Thunk& thunk, Loader& loader) {
  if (loader.executor.plan.root().kernels() != fb::Kernels::OneDnn) return nullptr;
  ProductFields fields{};
  if (const auto* product = thunk.kind_as_MatMul()) {
    fields = {product->a(), product->b(), product->y(), product->layout(), product->epilogue()};
  } else if (const auto* conv = thunk.kind_as_Convolution()) {
    fields = {conv->x(), conv->weights(), conv->y(), conv->layout(), conv->epilogue(), conv};
  }
  const bool isFlat = fields.weights != nullptr && fields.weights->shape()->size() == 1;
  if (!isFlat || fields.layout != fb::WeightLayout::Plain) return nullptr;
  return std::make_unique<ProvidedThunk>(fields, loader);
}

}  // namespace rlx::runtime
