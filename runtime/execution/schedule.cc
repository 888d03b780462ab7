#include "runtime/execution/schedule.h"

#include <algorithm>
#include <cinttypes>
#include <string>

#include "runtime/plan/plan.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

std::vector<uint32_t> buffersOf(const flatbuffers::Vector<uint32_t>& indices, Loader& loader) {
  for (const uint32_t index : indices) loader.executor.buffers.at(index);
  return {indices.begin(), indices.end()};
}

[[noreturn]] void failTooLarge(int64_t bytes) {
  fail(RLX_OUT_OF_MEMORY, "the run needs a tensor of %" PRId64 " bytes, which is too large", bytes);
}

[[gnu::cold]] std::string messageOf(const fb::Check& check, Dims& dims) {
  std::string message = check.message()->str();
  size_t position = 0;
  for (const uint32_t argument : *check.arguments()) {
    position = message.find("{}", position);
    if (position == std::string::npos) break;
    const std::optional<int64_t> value = dims.tryValue(argument);
    message.replace(position, 2, value ? std::to_string(*value) : "?");
  }
  return message;
}

}  // namespace

Buffer& claimBuffer(Loader& loader, uint32_t index, StageRange scope) {
  Buffer& buffer = loader.executor.buffers.at(index);
  require(buffer.scope.end == 0, "one owner for each buffer");
  buffer.scope = scope;
  return buffer;
}

[[gnu::cold]] Stage::Stage(const fb::Stage& source, Loader& loader)
    : source_(&source),
      number_(loader.stagesMade++),
      above_(buffersOf(*source.above(), loader)),
      isOnDevice_(loader.executor.buffers.device() != nullptr) {
  for (const uint32_t symbol : *source.symbols()) watched_.push_back({loader.symbol(symbol)});
  claimBuffers(loader);
  steps_.reserve(source.thunks()->size());
  for (const fb::Thunk* thunk : *source.thunks()) {
    const uint32_t number = loader.thunksMade++;
    steps_.push_back({makeThunk(*thunk, loader), number, thunk->origin()});
  }
  if (isOnDevice_) listDeviceSteps(loader.executor);
}

[[gnu::cold]] void Stage::claimBuffers(Loader& loader) {
  for (const fb::Placement* placement : *source_->placements()) {
    std::vector<uint32_t> above = buffersOf(*placement->above(), loader);
    for (const uint32_t lower : above) {
      const StageRange scope = loader.executor.buffers.at(lower).scope;
      require(scope.begin == number_ && scope.end == number_ + 1, "placements in order");
    }
    Buffer& buffer = claimBuffer(loader, placement->buffer(), {number_, number_ + 1});
    buffer.isWritable = true;
    placed_.push_back({&buffer, placement->buffer(), placement->bytes(), std::move(above)});
  }
}

void Stage::closeScope(uint32_t endStage) {
  for (const Placed& placed : placed_) placed.buffer->scope.end = endStage;
}

void Stage::enter(Executor& executor, uint64_t predecessor) {
  if (!isCurrent(executor, predecessor)) bind(executor, predecessor);
  const int64_t base = executor.offsets.topOf(above_, executor.floor);
  if (base != laidOutBase_) layOut(executor, base);
  Arena& arena = executor.buffers.arena();
  if (arena.base() != placedFront_ || executor.offerEpoch != placedOfferEpoch_) place(executor);
  arena.noteFrontUse(tensorsEnd_ + scratchBytes_);
  executor.cpu.scratch = arena.base() + tensorsEnd_;
}

bool Stage::isCurrent(const Executor& executor, uint64_t predecessor) const {
  return isBoundAfter(predecessor) && std::ranges::all_of(watched_, [&](const Watched& watched) {
           return executor.dims.symbol(watched.symbol) == watched.boundValue;
         });
}

void Stage::bind(Executor& executor, uint64_t predecessor) {
  isBound_ = false;
  laidOutBase_ = -1;
  ++generation_;
  check(executor);
  measure(executor);
  scratchBytes_ = 0;
  int64_t operandBytes = 0;
  for (Step& step : steps_) {
    Binder binder(executor, number_);
    try {
      step.thunk->bind(binder);
    } catch (Error& error) {
      locate(error, step, executor);
      throw;
    }
    require(binder.scratchBytes() <= kMaxBufferBytes, "scratch of a possible size");
    scratchBytes_ = std::max(scratchBytes_, roundUp(binder.scratchBytes(), kBufferAlignment));
    step.flops = binder.flops();
    step.bytes = binder.operandBytes();
    operandBytes = std::min(operandBytes + std::min(step.bytes, kMaxBufferBytes), kMaxBufferBytes);
  }
  for (const Step& step : steps_) step.thunk->noteStageBytes(operandBytes);
  for (Watched& watched : watched_) watched.boundValue = executor.dims.symbol(watched.symbol);
  boundSymbols_ = {};
  for (uint32_t symbol = 0; isOnDevice_ && symbol < executor.dims.symbolCount(); ++symbol) {
    boundSymbols_.add(executor.dims.symbol(symbol));
  }
  boundPredecessor_ = predecessor;
  isBound_ = true;
}

void Stage::check(Executor& executor) const {
  for (const fb::Check* check : *source_->checks()) {
    const std::optional<int64_t> holds = executor.dims.tryValue(check->condition());
    if (holds.value_or(0) != 0) continue;
    // The first stage depends on nothing but the inputs' shapes.
    Error error(number_ == 0 ? RLX_INVALID_ARGUMENT : RLX_RUN_FAILED,
                holds ? messageOf(*check, executor.dims)
                      : "a size overflows 64 bits, or is divided by zero");
    error.locate(executor.plan.originText(check->origin()));
    throw Error(error);
  }
}

void Stage::measure(Executor& executor) {
  for (const Placed& placed : placed_) {
    const int64_t bytes = executor.dims.value(placed.bytesExpression);
    if (bytes < 0) fail(RLX_RUN_FAILED, "a tensor has a negative size");
    if (bytes > kMaxBufferBytes) failTooLarge(bytes);
    placed.buffer->high = bytes;
  }
}

void Stage::layOut(Executor& executor, int64_t base) {
  laidOutBase_ = -1;
  placedFront_ = nullptr;
  tensorsEnd_ = base;
  for (const Placed& placed : placed_) {
    const int64_t bytes = placed.buffer->high;
    const int64_t end = executor.offsets.place(placed.index, bytes, placed.above, base);
    if (end > kMaxBufferBytes) failTooLarge(bytes);
    tensorsEnd_ = std::max(tensorsEnd_, end);
  }
  executor.buffers.arena().useFront(tensorsEnd_, scratchBytes_);
  laidOutBase_ = base;
}

void Stage::place(Executor& executor) {
  std::byte* front = executor.buffers.arena().base();
  for (const Placed& placed : placed_) {
    Buffer& buffer = *placed.buffer;
    const bool takesOffer = !buffer.offered.empty() && std::ssize(buffer.offered) >= buffer.high;
    buffer.address =
        takesOffer ? buffer.offered.data() : front + executor.offsets.startOf(placed.index);
  }
  placedFront_ = front;
  placedOfferEpoch_ = executor.offerEpoch;
}

void Stage::runSupervised(const Step& step, Executor& executor) {
  Supervisor& supervisor = executor.supervisor;
  supervisor.poll();
  if (!supervisor.isProfiling()) {
    step.thunk->run(executor);
    return;
  }
  const int64_t start = Supervisor::nanosecondsNow();
  step.thunk->run(executor);
  if (Device* device = executor.buffers.device()) device->wait(supervisor);
  supervisor.report(
      {step.number, start, Supervisor::nanosecondsNow() - start, step.flops, step.bytes});
}

[[gnu::cold]] void Stage::locate(Error& error, const Step& step, const Executor& executor) {
  error.locate(executor.plan.originText(step.origin));
}

[[gnu::cold]] Schedule::Schedule(uint32_t index, Loader& loader) {
  const fb::Schedule& source = *loader.executor.plan.root().schedules()->Get(index);
  above_ = buffersOf(*source.above(), loader);
  scope_.begin = loader.stagesMade;
  stages_.reserve(source.stages()->size());
  for (const fb::Stage* stage : *source.stages()) stages_.emplace_back(*stage, loader);
  scope_.end = loader.stagesMade;
  for (Stage& stage : stages_) stage.closeScope(scope_.end);
}

Schedule::Visit::Visit(Schedule& schedule, Executor& executor)
    : schedule_(schedule),
      executor_(executor),
      outerFloor_(executor.floor),
      outerScratch_(executor.cpu.scratch) {
  executor.floor = executor.offsets.topOf(schedule.above_, executor.floor);
}

Schedule::Visit::~Visit() {
  executor_.floor = outerFloor_;
  executor_.cpu.scratch = outerScratch_;
}

Stage& Schedule::Visit::enterFirst() {
  Stage& first = schedule_.stages_.front();
  first.enter(executor_, schedule_.generation_);
  return first;
}

void Schedule::Visit::runAll() {
  uint64_t predecessor = schedule_.generation_;
  for (Stage& stage : schedule_.stages_) {
    stage.enter(executor_, predecessor);
    stage.run(executor_);
    predecessor = stage.generation();
  }
}

}  // namespace rlx::runtime
