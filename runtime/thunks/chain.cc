#include "runtime/thunks/chain.h"

#include <array>
#include <optional>

#include "kernels/cpu/dense/chain.h"
#include "kernels/cpu/dense/window_runs.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/epilogue.h"

namespace rlx::runtime {
namespace {

constexpr int kImageRank = 4;

class ChainThunk final : public Thunk {
 public:
  ChainThunk(const fb::ConvolutionChain& fields, const Loader& loader)
      : fields_(fields), count_(static_cast<int>(fields.links()->size())) {
    require(count_ > 0 && count_ <= cpu::kMaxChainLinks, "a short chain");
    for (int link = 0; link < count_; ++link) {
      epilogues_[link].emplace(fields.links()->Get(link)->epilogue(), loader);
    }
  }

  void bind(Binder& binder) override {
    // The chain's x, and then each link's result.
    std::array<BoundOperand, cpu::kMaxChainLinks + 1> images{binder.input(fields_.x())};
    const BoundOperand y = binder.output(fields_.y());
    require(images[0].type == ElementType::Float32 && images[0].rank == kImageRank &&
                y.type == ElementType::Float32,
            "a chain of float32 images");
    std::array<cpu::ChainLink, cpu::kMaxChainLinks> links;
    for (int link = 0; link < count_; ++link) {
      const fb::ChainLink& fields = *fields_.links()->Get(link);
      BoundOperand& result = images[link + 1];
      result = denseImages(binder, fields, images[0].shape[0]);
      if (link + 1 == count_) {
        require(y.hasShapeOf(result), "a result like that of the last link");
        result = y;
      }
      const int residual = fields.residualLink();
      links[link] = {bindLink(binder, fields, images[link], result, weights_[link]), residual};
      if (residual < 0) continue;
      bool isAligned = residual < link && images[residual + 1].hasShapeOf(result);
      for (int later = link; isAligned && later > residual; --later) {
        isAligned = cpu::isPointwise(links[later].shape.window);
      }
      require(isAligned, "a residual from before pointwise links");
    }
    kernel_ = cpu::ChainKernel(std::span(links).first(count_), binder.isa(), binder.workerCount());
    // Workers may be in different links, so those share no scratch.
    int64_t scratchBytes = kernel_.scratchBytes();
    for (int link = 0; link < count_; ++link) {
      epilogues_[link]->bind(binder, images[link + 1], scratchBytes);
      scratchBytes = epilogues_[link]->scratchEnd();
    }
    x_ = images[0].address;
    y_ = y.address;
  }

  void run(Executor& executor) override {
    std::array<cpu::LinkOperands, cpu::kMaxChainLinks> operands;
    for (int link = 0; link < count_; ++link) {
      BoundEpilogue& epilogue = *epilogues_[link];
      operands[link] = {weights_[link].get<float>(), epilogue.resolve(executor.cpu), finish,
                        &epilogue};
    }
    kernel_.run(executor.cpu, x_.get<float>(), operands.data(), y_.get<float>());
  }

 private:
  static void finish(const void* epilogue, float* block, int64_t rowStride, cpu::IndexRange rows,
                     cpu::IndexRange columns, int worker) {
    static_cast<const BoundEpilogue*>(epilogue)->runProgram(block, rowStride, rows, columns,
                                                            worker);
  }

  /// A link's result, without an address.
  static BoundOperand denseImages(Binder& binder, const fb::ChainLink& fields, int64_t batch) {
    const int64_t height = binder.value(fields.height());
    const int64_t width = binder.value(fields.width());
    const int64_t channels = binder.value(fields.channels());
    require(height >= 0 && width >= 0 && channels > 0, "a link's extents");
    requireModest({batch, height, width, channels, sizeof(float), cpu::kMaxChainLinks});
    const int64_t line = width * channels;
    return {.rank = kImageRank,
            .shape = {batch, height, width, channels},
            .strides = {height * line, line, channels, 1},
            .count = batch * height * line};
  }

  static cpu::ConvolutionShape bindLink(Binder& binder, const fb::ChainLink& fields,
                                        const BoundOperand& x, const BoundOperand& y,
                                        Address& weightsAddress) {
    const BoundOperand weights = binder.denseInput(fields.weights());
    const cpu::ConvolutionShape shape =
        shapeOf(checkConvolution(binder, *fields.window(), fields.groups(), x, weights, y));
    require(weights.count == cpu::packedFilterElements(shape.filter), "weights that suit the link");
    weightsAddress = weights.address;
    return shape;
  }

  const fb::ConvolutionChain& fields_;
  int count_;
  std::array<std::optional<BoundEpilogue>, cpu::kMaxChainLinks> epilogues_;
  std::array<Address, cpu::kMaxChainLinks> weights_;
  Address x_;
  Address y_;
  cpu::ChainKernel kernel_;
};

}  // namespace

std::unique_ptr<Thunk> makeChainThunk(const fb::ConvolutionChain* fields, const Loader& loader) {
  return fields != nullptr ? std::make_unique<ChainThunk>(*fields, loader) : nullptr;
}

}  // namespace rlx::runtime
