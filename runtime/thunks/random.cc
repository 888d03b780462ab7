#include <optional>

#include "kernels/cpu/random/fill.h"
#include "kernels/cpu/random/sample.h"
#include "runtime/thunks/checks/axis_operands.h"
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

  void bind(Binder& binder) override { y_ = bindDraws(fields_, binder); }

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
    operands_ = bindSampleOperands(fields_, binder, cpu::Sample::kLargestVocabulary);
    kernel_.emplace(binder.isa(), operands_.logits.type,
                    cpu::SampleShape{operands_.rows, operands_.vocabulary, operands_.draws});
    binder.needScratch(kernel_->scratchBytes(binder.workerCount()));
  }

  void run(Executor& executor) override {
    cpu::SampleOptions options{.topK = *operands_.topK.get<int64_t>(),
                               .topP = *operands_.topP.get<float>(),
                               .rows = operands_.sampledRows(fields_.stream()->seed())};
    if (operands_.hasRowTemperatures) {
      options.rowTemperatures = operands_.temperature.get<float>();
    } else {
      options.temperature = *operands_.temperature.get<float>();
    }
    if (const auto* minP = operands_.minP.getOrNull<float>()) options.minP = *minP;
    if (kernel_ && !kernel_->run(executor.cpu, options, stream_.next(executor),
                                 operands_.logits.address.get(), operands_.tokens.get<int64_t>())) {
      fail(RLX_RUN_FAILED, "a row has no candidate to draw: every logit in it is -inf or NaN");
    }
  }

 private:
  const fb::Sample& fields_;
  Stream stream_;
  SampleOperands operands_;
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
