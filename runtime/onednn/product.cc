// The module's entry point, and the product behind it.
#include <array>
#include <bit>
#include <cstdio>
#include <new>
#include <unordered_map>
#include <vector>

#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include "runtime/onednn/descriptions.h"
#include "runtime/onednn/worker_pool.h"

namespace rlx::runtime::onednn {
namespace {

using Type = dnnl::memory::data_type;

const dnnl::engine& cpuEngine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

/// oneDNN takes every address as writable, and writes only to results.
void point(const dnnl::memory& memory, const void* address) {
  memory.set_data_handle(const_cast<void*>(address));
}

dnnl::memory unplaced(const dnnl::memory::desc& description) {
  return {description, cpuEngine(), DNNL_MEMORY_NONE};
}

int64_t alignedSize(const dnnl::memory::desc& description) {
  return roundUp(static_cast<int64_t>(description.get_size()), cpu::kScratchAlignment);
}

/// Scratch holds x in bfloat16 if that is needed, and then the primitive's own.
class Product final : public ProvidedProduct {
 public:
  const char* bind(const ProvidedShape& shape) noexcept override {
    return reportingErrors([&] { makePrimitive(shape); });
  }

  int64_t scratchBytes() const noexcept override { return roundedBytes_ + primitiveBytes_; }

  const char* run(const cpu::Context& context, const ProvidedOperands& operands) noexcept override {
    return reportingErrors([&] { execute(context, operands); });
  }

 private:
  template <typename Action>
  const char* reportingErrors(const Action& action) noexcept {
    try {
      action();
      return nullptr;
    } catch (const std::exception& error) {
      std::snprintf(message_.data(), message_.size(), "%s", error.what());
      return message_.data();
    }
  }

  void makePrimitive(const ProvidedShape& shape) {
    // A primitive divides its work when it is made.
    dnnl::error::wrap_c_api(dnnl_threadpool_interop_set_max_concurrency(shape.workers),
                            "could not set the number of threads");
    const Layouts layouts(shape);
    const dnnl::primitive_desc description = describeProduct(cpuEngine(), shape, layouts);
    primitive_ = dnnl::primitive(description);
    if (!weights_ || weights_.get_desc() != description.weights_desc()) {
      weights_ = dnnl::memory(description.weights_desc(), cpuEngine());
      reorderedFrom_ = nullptr;
    }
    givenWeights_ = layouts.weights;
    x_ = unplaced(layouts.x);
    const bool rounds = description.src_desc().get_data_type() != Type::f32;
    arguments_ = {{DNNL_ARG_SRC, rounds ? unplaced(description.src_desc()) : x_},
                  {DNNL_ARG_WEIGHTS, weights_},
                  {DNNL_ARG_DST, unplaced(layouts.y)}};
    if (shape.hasBias) arguments_[DNNL_ARG_BIAS] = unplaced(layouts.bias);
    rounding_ = rounds ? dnnl::reorder(x_, arguments_.at(DNNL_ARG_SRC)) : dnnl::reorder();
    roundedBytes_ = rounds ? alignedSize(description.src_desc()) : 0;
    primitiveBytes_ = alignedSize(description.scratchpad_desc());
    if (primitiveBytes_ > 0)
      arguments_[DNNL_ARG_SCRATCHPAD] = unplaced(description.scratchpad_desc());
  }

  void reorderWeights(const void* given) {
    dnnl::memory source = unplaced(givenWeights_);
    point(source, given);
    std::vector<float> widened;
    if (givenWeights_.get_data_type() != weights_.get_desc().get_data_type()) {
      // oneDNN doesn't read bfloat16 on every CPU.
      widened.resize(givenWeights_.get_size() / sizeof(uint16_t));
      for (size_t index = 0; index < widened.size(); ++index) {
        const uint32_t upperHalf = static_cast<const uint16_t*>(given)[index];
        widened[index] = std::bit_cast<float>(upperHalf << 16);
      }
      source = unplaced({givenWeights_.get_dims(), Type::f32, givenWeights_.get_strides()});
      point(source, widened.data());
    }
    dnnl::reorder(source, weights_).execute(stream_, source, weights_);
    reorderedFrom_ = given;
  }

  void execute(const cpu::Context& context, const ProvidedOperands& operands) {
    pool_.use(context.workers);
    if (!stream_) stream_ = dnnl::threadpool_interop::make_stream(cpuEngine(), &pool_);
    if (operands.weights != reorderedFrom_) reorderWeights(operands.weights);
    point(x_, operands.x);
    if (rounding_) {
      dnnl::memory& rounded = arguments_.at(DNNL_ARG_SRC);
      point(rounded, context.scratch);
      rounding_.execute(stream_, x_, rounded);
    }
    if (operands.bias != nullptr) point(arguments_.at(DNNL_ARG_BIAS), operands.bias);
    if (primitiveBytes_ > 0)
      point(arguments_.at(DNNL_ARG_SCRATCHPAD), context.scratch + roundedBytes_);
    point(arguments_.at(DNNL_ARG_DST), operands.y);
    primitive_.execute(stream_, arguments_);
  }

  WorkerPool pool_;
  dnnl::stream stream_;
  dnnl::primitive primitive_;
  dnnl::reorder rounding_;
  std::unordered_map<int, dnnl::memory> arguments_;
  dnnl::memory x_;
  dnnl::memory::desc givenWeights_;
  dnnl::memory weights_;
  const void* reorderedFrom_ = nullptr;
  int64_t roundedBytes_ = 0;
  int64_t primitiveBytes_ = 0;
  std::array<char, 256> message_{};
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): a C symbol.
extern "C" [[gnu::visibility("default")]] ProvidedProduct* rlx_make_onednn_product(int interface) {
  return interface == kProviderInterface ? new (std::nothrow) Product : nullptr;
}

}  // namespace rlx::runtime::onednn
