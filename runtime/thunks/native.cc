// Runs a generated function in place of a thunk, at the sizes that it was made for. The code is
// trusted, so its operands are checked only against their buffers.
#include "runtime/thunks/native.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#include "kernels/cpu/elementwise/step.h"
#include "kernels/cpu/random/fill.h"
#include "runtime/plan/plan.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

struct Stream {
  const fb::RandomStream* fields;
  uint64_t* executions;
};

/// What the helpers need, behind what the code sees.
struct Call : native::Frame {
  const Executor* executor;
  const Stream* streams;
};

int64_t mustStop(const native::Frame* frame) {
  return static_cast<const Call*>(frame)->executor->cpu.mustStop() ? 1 : 0;
}

int64_t apply(int64_t function, int64_t type, std::byte* a, std::byte* b, std::byte* y,
              int64_t count) {
  const auto at = [](uint32_t base) { return cpu::Location{base, 0, cpu::kAlwaysVarying}; };
  cpu::Frame frame;
  frame.bases[0] = a;
  frame.bases[1] = b;
  frame.bases[2] = y;
  frame.varying = cpu::kAlwaysVarying;
  const cpu::Step step{.result = at(2), .operands = {at(0), at(1)}};
  cpu::findScalarStep(static_cast<Function>(function), static_cast<ElementType>(type))(step, frame,
                                                                                       count);
  return 0;
}

int64_t draw(const native::Frame* frame, int64_t stream, int64_t normal, int64_t type, std::byte* y,
             int64_t count) {
  const Call& call = *static_cast<const Call*>(frame);
  const auto [fields, executions] = call.streams[stream];
  const RandomSource source{.key = philoxKey(call.executor->seed, fields->seed()),
                            .stream = fields->number(),
                            .execution = (*executions)++};
  const auto fill = normal != 0 ? cpu::fillNormal : cpu::fillUniform;
  fill({.isa = call.executor->cpu.isa}, source, static_cast<ElementType>(type), y, count);
  return 0;
}

class NativeThunk final : public Thunk {
 public:
  NativeThunk(const fb::Native& fields, std::unique_ptr<Thunk> fallback, Loader& loader)
      : fields_(fields),
        fallback_(std::move(fallback)),
        executor_(loader.executor),
        entry_(executor_.nativeCode->entry(fields.entry())),
        addresses_(fields.inputs()->size() + fields.outputs()->size()),
        pointers_(addresses_.size()),
        sizes_(fields.sizes()->size()),
        failures_(fields.faults()->empty() ? 0 : executor_.cpu.workerCount()) {
    for (const fb::RandomStream* stream : *fields.streams()) {
      streams_.push_back({stream, &loader.randomCounter(stream->number())});
    }
  }

  void bind(Binder& binder) override {
    applies_ = evaluateSizes();
    if (!applies_) return fallback_->bind(binder);
    auto address = addresses_.begin();
    for (const fb::Operand* output : *fields_.outputs()) *address++ = binder.output(output).address;
    for (const fb::Operand* input : *fields_.inputs()) *address++ = binder.input(input).address;
    tasks_ = divideRoundingUp(items_, itemsPerTask_);
    const int64_t workers = tasks_ > 1 ? binder.workerCount() : 1;
    binder.needScratch(sharedBytes_ + workers * scratchBytes_);
  }

  void run(Executor& executor) override {
    if (!applies_) return fallback_->run(executor);
    executor.hasRunNativeCode = true;
    for (size_t index = 0; index < addresses_.size(); ++index) {
      pointers_[index] = addresses_[index].get();
    }
    cpu::parallelFor(executor.cpu, tasks_, [&](int64_t task, int worker) {
      const int64_t begin = task * itemsPerTask_;
      call(begin, std::min(begin + itemsPerTask_, items_), worker);
    });
    if (hasFailed_.load(std::memory_order_relaxed)) reportFirstFailure();
    if (fields_.finishes()) call(items_, items_, 0);
  }

 private:
  struct Failure {
    int64_t begin = 0;
    int64_t status = native::kDone;
    std::array<int64_t, native::kFaultNumbers> numbers{};
  };

  /// The sizes of a body that never runs need not make sense. The thunk itself copes with those.
  bool evaluateSizes() {
    bool areKnown = true;
    const auto valueOf = [&](uint32_t expression) {
      const std::optional<int64_t> value = executor_.dims.tryValue(expression);
      areKnown = areKnown && value;
      return value.value_or(0);
    };
    const auto bytesOf = [&](uint32_t expression) {
      const int64_t bytes = valueOf(expression);
      areKnown = areKnown && bytes >= 0 && bytes <= kMaxBufferBytes;
      return areKnown ? roundUp(bytes, cpu::kScratchAlignment) : 0;
    };
    if (valueOf(fields_.applies()) == 0) return false;
    std::transform(fields_.sizes()->begin(), fields_.sizes()->end(), sizes_.begin(), valueOf);
    items_ = valueOf(fields_.items());
    itemsPerTask_ = valueOf(fields_.itemsPerTask());
    scratchBytes_ = bytesOf(fields_.scratchBytes());
    sharedBytes_ = bytesOf(fields_.sharedBytes());
    return areKnown && items_ >= 0 && itemsPerTask_ > 0;
  }

  void call(int64_t begin, int64_t end, int worker) {
    std::byte* shared = executor_.cpu.scratch;
    std::byte* scratch = shared + sharedBytes_ + worker * scratchBytes_;
    Call frame{{pointers_.data(), sizes_.data(), scratch, shared, &kNativeHelpers, {}},
               &executor_,
               streams_.data()};
    const int64_t status = entry_(&frame, begin, end);
    if (status <= native::kDone) return;
    Failure& failure = failures_[worker];
    if (failure.status == native::kDone || begin < failure.begin) {
      failure = {begin, status, frame.faultNumbers};
    }
    hasFailed_.store(true, std::memory_order_relaxed);
  }

  [[noreturn, gnu::cold]] void reportFirstFailure() {
    const Failure first = std::ranges::min(failures_, {}, [](const Failure& failure) {
      return std::pair(failure.status == native::kDone, failure.begin);
    });
    std::ranges::fill(failures_, Failure());
    hasFailed_ = false;
    require(first.status <= fields_.faults()->size(), "a known fault");
    const fb::NativeFault& fault = *fields_.faults()->Get(first.status - 1);
    std::string message = fault.message()->str();
    for (const int64_t number : first.numbers) {
      const size_t position = message.find("{}");
      if (position != std::string::npos) message.replace(position, 2, std::to_string(number));
    }
    Error error(RLX_RUN_FAILED, message);
    error.locate(executor_.plan.originText(fault.origin()));
    throw Error(error);
  }

  const fb::Native& fields_;
  std::unique_ptr<Thunk> fallback_;
  Executor& executor_;
  native::Entry entry_;
  std::vector<Address> addresses_;
  std::vector<std::byte*> pointers_;
  std::vector<int64_t> sizes_;
  std::vector<Stream> streams_;
  std::vector<Failure> failures_;  ///< The first of each worker.
  std::atomic<bool> hasFailed_ = false;
  bool applies_ = false;
  int64_t items_ = 0;
  int64_t itemsPerTask_ = 1;
  int64_t tasks_ = 0;
  int64_t scratchBytes_ = 0;
  int64_t sharedBytes_ = 0;
};

}  // namespace

const native::Helpers kNativeHelpers = {mustStop, apply, draw};

std::unique_ptr<Thunk> withNativeCode(const fb::Thunk& thunk, std::unique_ptr<Thunk> fallback,
                                      Loader& loader) {
  if (thunk.native() == nullptr || loader.executor.nativeCode == nullptr) return fallback;
  return std::make_unique<NativeThunk>(*thunk.native(), std::move(fallback), loader);
}

}  // namespace rlx::runtime
