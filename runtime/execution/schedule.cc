#include "runtime/execution/schedule.h"

#include <algorithm>
#include <cinttypes>
#include <map>
#include <string>

#include "runtime/plan/plan.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

std::vector<const Buffer*> buffersOf(const flatbuffers::Vector<uint32_t>& indices, Loader& loader) {
  std::vector<const Buffer*> buffers;
  for (const uint32_t index : indices) buffers.push_back(&loader.executor.buffers.at(index));
  return buffers;
}

int64_t topOf(const std::vector<const Buffer*>& buffers, int64_t floor) {
  for (const Buffer* buffer : buffers) floor = std::max(floor, buffer->arenaEnd);
  return floor;
}

std::string messageOf(const fb::Check& check, Dims& dims) {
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

Stage::Stage(const fb::Stage& source, Loader& loader)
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

void Stage::claimBuffers(Loader& loader) {
  std::map<uint32_t, uint32_t> positions;
  for (const fb::Placement* placement : *source_->placements()) {
    Placed placed{&claimBuffer(loader, placement->buffer(), {number_, number_ + 1}),
                  placement->bytes()};
    placed.buffer->isWritable = true;
    for (const uint32_t lower : *placement->above()) {
      const auto found = positions.find(lower);
      require(found != positions.end(), "placements in order");
      placed.above.push_back(found->second);
    }
    positions[placement->buffer()] = static_cast<uint32_t>(placed_.size());
    placed_.push_back(std::move(placed));
  }
}

void Stage::closeScope(uint32_t endStage) {
  for (const Placed& placed : placed_) placed.buffer->scope.end = endStage;
}

void Stage::enter(Executor& executor, uint64_t predecessor) {
  if (!isCurrent(executor, predecessor)) bind(executor, predecessor);
  const int64_t base = topOf(above_, executor.floor);
  if (base != placedBase_ || executor.offerEpoch != placedOfferEpoch_) place(executor, base);
  executor.cpu.scratch = executor.buffers.arena().base() + base + tensorBytes_;
}

bool Stage::isCurrent(const Executor& executor, uint64_t predecessor) const {
  return isBound_ && predecessor == boundPredecessor_ &&
         std::ranges::all_of(watched_, [&](const Watched& watched) {
           return executor.dims.symbol(watched.symbol) == watched.boundValue;
         });
}

void Stage::bind(Executor& executor, uint64_t predecessor) {
  isBound_ = false;
  placedBase_ = -1;
  ++generation_;
  check(executor);
  layOut(executor);
  scratchBytes_ = 0;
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
  }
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

void Stage::layOut(Executor& executor) {
  tensorBytes_ = 0;
  for (Placed& placed : placed_) {
    const int64_t bytes = executor.dims.value(placed.bytesExpression);
    if (bytes < 0) fail(RLX_RUN_FAILED, "a tensor has a negative size");
    placed.offset = 0;
    for (const uint32_t lower : placed.above) {
      placed.offset = std::max(placed.offset, placed_[lower].end);
    }
    if (bytes > kMaxBufferBytes - placed.offset) {
      fail(RLX_OUT_OF_MEMORY, "the run needs a tensor of %" PRId64 " bytes, which is too large",
           bytes);
    }
    placed.buffer->high = bytes;
    placed.end = placed.offset + roundUp(bytes, kBufferAlignment);
    tensorBytes_ = std::max(tensorBytes_, placed.end);
  }
}

void Stage::place(Executor& executor, int64_t base) {
  Arena& arena = executor.buffers.arena();
  arena.useFront(base + tensorBytes_, scratchBytes_);
  for (const Placed& placed : placed_) {
    Buffer& buffer = *placed.buffer;
    const bool takesOffer = !buffer.offered.empty() && std::ssize(buffer.offered) >= buffer.high;
    buffer.address = takesOffer ? buffer.offered.data() : arena.base() + base + placed.offset;
    buffer.arenaEnd = base + placed.end;
  }
  placedBase_ = base;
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

void Stage::locate(Error& error, const Step& step, const Executor& executor) {
  error.locate(executor.plan.originText(step.origin));
}

Schedule::Schedule(uint32_t index, Loader& loader) {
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
  executor.floor = topOf(schedule.above_, executor.floor);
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
