#include <cinttypes>
#include <optional>

#include "kernels/cpu/random/fill.h"
#include "kernels/cpu/random/sample.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

class Stream {
 public:
  Stream(const fb::RandomStream& fields, Loader& loader)
      : fields_(fields), executions_(loader.randomCounter(fields.number())) {}

  /// Numbers that no earlier execution has had since the session's seed was set.
  RandomSource next(const Executor& executor) {
    return {.key = philoxKey(executor.seed, fields_.seed()),
            .stream = fields_.number(),
            .execution = executions_++};
  }

 private:
  const fb::RandomStream& fields_;
  uint64_t& executions_;
};

class RandomThunk final : public Thunk {
 public:
  RandomThunk(const fb::Random& fields, Loader& loader)
      : fields_(fields),
        stream_(*fields.stream(), loader),
        fill_(fields.normal() ? cpu::fillNormal : cpu::fillUniform) {}

  void bind(Binder& binder) override {
    y_ = binder.denseOutput(fields_.y());
    require(y_.type == ElementType::Float32 || y_.type == ElementType::Float64,
            "draws of float32 or float64");
  }

  void run(Executor& executor) override {
    fill_(executor.cpu, stream_.next(executor), y_.type, y_.address.get(), y_.count);
  }

 private:
  const fb::Random& fields_;
  Stream stream_;
  decltype(&cpu::fillUniform) fill_;
  BoundOperand y_;
};

class SampleThunk final : public Thunk {
 public:
  SampleThunk(const fb::Sample& fields, Loader& loader)
      : fields_(fields), stream_(*fields.stream(), loader) {}

  void bind(Binder& binder) override {
    const BoundOperand logits = binder.denseInput(fields_.logits());
    const BoundOperand tokens = binder.denseOutput(fields_.tokens());
    const AxisShape rows = logits.around(logits.rank - 1);
    const AxisShape draws = tokens.around(tokens.rank - 1);
    require(isFloat(logits.type) && tokens.type == ElementType::Int64 && draws.outer == rows.outer,
            "int64 tokens for each row of logits");
    if (rows.axis > cpu::Sample::kLargestVocabulary) {
      fail(RLX_RUN_FAILED, "%" PRId64 " tokens are too many to draw from: the limit is %" PRId64,
           rows.axis, cpu::Sample::kLargestVocabulary);
    }
    const auto bindOption = [&](const fb::Operand* operand, ElementType type) {
      const BoundOperand option = binder.input(operand);
      require(option.type == type && option.count == 1, "scalar options of sampling");
      return option.address;
    };
    logits_ = logits.address;
    temperature_ = bindOption(fields_.temperature(), ElementType::Float32);
    topK_ = bindOption(fields_.topK(), ElementType::Int64);
    topP_ = bindOption(fields_.topP(), ElementType::Float32);
    tokens_ = tokens.address;
    kernel_.emplace(binder.isa(), logits.type, cpu::SampleShape{rows.outer, rows.axis, draws.axis});
    binder.needScratch(kernel_->scratchBytes(binder.workerCount()));
  }

  void run(Executor& executor) override {
    const cpu::SampleOptions options{.temperature = *temperature_.get<float>(),
                                     .topK = *topK_.get<int64_t>(),
                                     .topP = *topP_.get<float>()};
    if (kernel_ && !kernel_->run(executor.cpu, options, stream_.next(executor), logits_.get(),
                                 tokens_.get<int64_t>())) {
      fail(RLX_RUN_FAILED, "a row has no candidate to draw: every logit in it is -inf or NaN");
    }
  }

 private:
  const fb::Sample& fields_;
  Stream stream_;
  Address logits_;
  Address temperature_;
  Address topK_;
  Address topP_;
  Address tokens_;
  std::optional<cpu::Sample> kernel_;
};

}  // namespace

std::unique_ptr<Thunk> makeRandomThunk(const fb::Thunk& thunk, Loader& loader) {
  if (const auto* fields = thunk.kind_as_Random()) {
    return std::make_unique<RandomThunk>(*fields, loader);
  }
  if (const auto* fields = thunk.kind_as_Sample()) {
    return std::make_unique<SampleThunk>(*fields, loader);
  }
  return nullptr;
}

}  // namespace rlx::runtime
