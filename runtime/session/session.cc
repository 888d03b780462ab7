#include "runtime/session/session.h"

#include <algorithm>
#include <cinttypes>
#include <string>
#include <utility>

#include "runtime/plan/signature.h"
#include "runtime/session/input_shape.h"

namespace rlx::runtime {

[[gnu::cold]] Session::Session(std::shared_ptr<const Plan> plan, const Options& options)
    : plan_(std::move(plan)),
      pool_(options.pool),
      device_(plan_->root().target() != fb::Target::Cpu ? options.openDevice(*plan_, options.device)
                                                        : nullptr),
      leavesOutputsOnDevice_(options.leavesOutputsOnDevice),
      arena_(options.arena ? Arena(*options.arena)
             : device_     ? Arena(*device_)
                           : Arena()),
      executor_(*plan_, {&arena_, device_.get()}),
      endpoints_(*plan_, options.functions, options.plugins),
      definers_(executor_.dims.symbolCount()) {
  if (device_ && options.arena && device_->kindOf(options.arena->data()) != MemoryKind::Device) {
    fail(RLX_INVALID_ARGUMENT, "the arena of a CUDA plan must be in the device's memory");
  }
  executor_.endpoints = &endpoints_;
  executor_.strings = &strings_.pool();
  executor_.cache = &cache_;
  executor_.staging = &staging_;
  if (device_) executor_.stream = device_->stream();
  executor_.cpu.isa = options.isa;
  if (pool_ && pool_->count() > 1) executor_.cpu.workers = pool_.get();
  if (options.verifiesWeights) plan_->verifyWeightsOnce(executor_.cpu.workers);
  const NativeImages::Found native = plan_->nativeCode(options.isa, options.nativeCode);
  executor_.nativeCode = native.code;
  nativeState_ = native.state;
  Loader loader{executor_, randomCounters_};
  schedule_ = std::make_unique<Schedule>(0, loader);
  for (const fb::Input* input : *plan_->root().inputs()) useDefault(inputs_.emplace_back(input));
  for (const fb::Output* output : *plan_->root().outputs()) {
    Buffer& buffer = executor_.buffers.at(output->value()->buffer());
    Output& added = outputs_.emplace_back(output);
    if (output->ownsBuffer() && !added.isText()) added.ownBuffer = &buffer;
  }
  results_.resize(outputs_.size());
  needsSystemSeed_ = device_ || !randomCounters_.empty();
  if (options.seed) setSeed(*options.seed);
  deviceScope_.reset();
}

[[gnu::cold]] Session::~Session() {
  deviceScope_.emplace(device_.get());
  if (device_) device_->abandon();
}

BoundOperand Session::bindDefault(const fb::Input& input) {
  const BoundOperand value = Binder(executor_, 0).denseInput(input.defaultValue());
  const auto type = static_cast<ElementType>(input.elementType());
  const auto rank = static_cast<int>(input.shape()->size());
  const bool hasRank =
      isComplex(type) ? value.rank == rank + 1 && value.shape[rank] == 2 : value.rank == rank;
  require(plan_->root().buffers()->Get(input.defaultValue()->buffer())->kind() ==
                  fb::BufferKind::Weights &&
              hasRank &&
              input.defaultValue()->elementType() == static_cast<uint8_t>(partTypeOf(type)),
          "weights of an input's type as its default");
  return value;
}

Session::Default Session::defaultOf(size_t index) {
  const fb::Input& input = *inputs_[index].source;
  const BoundOperand value = bindDefault(input);
  const int64_t start = plan_->root().buffers()->Get(input.defaultValue()->buffer())->offset();
  return {value.shape, plan_->weights().subspan(start + value.address.offset, value.bytes())};
}

void Session::useDefault(Input& input) {
  input.hostData = nullptr;
  input.given = {};
  input.isInSession = false;
  Buffer& buffer = executor_.buffers.at(input.source->buffer());
  input.isSet = input.source->defaultValue() != nullptr;
  buffer.address = arena_.base();
  buffer.high = 0;
  shapesChanged_ = true;
  if (!input.isSet) return;
  const BoundOperand value = bindDefault(*input.source);
  input.shape = value.shape;
  buffer.address = value.address.get();
  buffer.high = value.bytes();
}

void Session::setInput(size_t index, const rlx_tensor* tensor) {
  Input& input = inputs_[index];
  // An input's address matters only to an output that thunks may write to the caller's memory.
  if (executor_.offerEpoch > 0) addressesChanged_ = true;
  if (tensor == nullptr) {
    strings_.unsetInput(index);
    useDefault(input);
    return;
  }
  const int64_t bytes = bytesOfInput(*input.source, *tensor);
  const int alignment = elementSize(partTypeOf(static_cast<ElementType>(tensor->dtype)));
  if (bytes > 0 &&
      (tensor->data == nullptr || reinterpret_cast<uintptr_t>(tensor->data) % alignment != 0)) {
    fail(RLX_INVALID_ARGUMENT, "the data of input \"%s\" is null or not aligned to its elements",
         input.source->name()->c_str());
  }
  std::span given(static_cast<const std::byte*>(tensor->data), bytes);
  if (tensor->dtype == RLX_STRING) {
    const size_t count = bytes / sizeof(cpu::StringHandle);
    given = strings_.setInput(index, {static_cast<const rlx_string*>(tensor->data), count});
  }
  Buffer& buffer = executor_.buffers.at(input.source->buffer());
  // After a failed run the copy is all that is left of an output, and a retry may set it again.
  const bool keepsCopy = input.isInSession && !hasResults_ && input.copiedAfter == successes_ &&
                         given.data() == input.given.data() && given.size() == input.given.size();
  if (!keepsCopy) locate(input, given);
  if (!input.isSet || bytes != buffer.high ||
      !std::equal(tensor->shape, tensor->shape + tensor->rank, input.shape.begin())) {
    std::copy_n(tensor->shape, tensor->rank, input.shape.begin());
    input.isSet = true;
    shapesChanged_ = true;
  }
  buffer.high = bytes;
}

inline void Session::locate(Input& input, std::span<const std::byte> given) {
  const bool isInSession = arena_.overlaps(given) || (device_ && isResult(given));
  const bool needsUpload = device_ && !given.empty() && !isInSession &&
                           device_->kindOf(given.data()) != MemoryKind::Device;
  std::byte* address = given.empty() ? arena_.base() : const_cast<std::byte*>(given.data());
  if (needsUpload) address = input.upload.reserve(*device_, MemoryKind::Device, std::ssize(given));
  executor_.buffers.at(input.source->buffer()).address = address;
  input.hostData = needsUpload ? given.data() : nullptr;
  input.given = given;
  input.isInSession = isInSession;
  input.copiedAfter.reset();
  hasInputsInSession_ = hasInputsInSession_ || isInSession;
}

bool Session::isResult(std::span<const std::byte> bytes) const {
  if (!hasResults_) return false;
  return std::ranges::any_of(results_, [&](std::span<const std::byte> result) {
    return overlap(bytes, result) && bytes.data() >= result.data() &&
           bytes.data() + bytes.size() <= result.data() + result.size();
  });
}

/// The run would overwrite them while it reads them.
void Session::copyInputsOutOfSession() {
  bool isAny = false;
  for (Input& input : inputs_) {
    isAny = isAny || input.isInSession;
    if (!input.isInSession || input.copiedAfter == successes_) continue;
    const bool isOutput = isResult(input.given);
    if (!isOutput && !arena_.isCallers()) {
      fail(RLX_INVALID_ARGUMENT,
           "input \"%s\" lies in the session's memory, where no output of the last run is\n"
           "  set it again after each run, or copy it",
           input.source->name()->c_str());
    }
    const int64_t bytes = std::ssize(input.given);
    if (!device_ && bytes > input.copy.size()) input.copy = Pages(bytes, 2 * input.copy.size());
    std::byte* copy =
        device_ ? input.upload.reserve(*device_, MemoryKind::Device, bytes) : input.copy.data();
    executor_.buffers.copy(copy, input.given.data(), bytes);
    executor_.buffers.at(input.source->buffer()).address = copy;
    if (isOutput) input.copiedAfter = successes_;
  }
  hasInputsInSession_ = isAny;
}

void Session::setOutput(size_t index, std::span<std::byte> memory) {
  Output& output = outputs_[index];
  const auto type = static_cast<ElementType>(output.source->value()->elementType());
  if (reinterpret_cast<uintptr_t>(memory.data()) % elementSize(type) != 0) {
    fail(RLX_INVALID_ARGUMENT, "the memory for output \"%s\" is not aligned to its elements",
         output.source->name()->c_str());
  }
  if (memory.data() == output.offered.data() && memory.size() == output.offered.size()) return;
  if (device_ && !memory.empty()) output.offeredKind = device_->kindOf(memory.data());
  output.offered = memory;
  addressesChanged_ = true;
}

/// Inputs that are set define their extents afterwards, and so have the last word.
void Session::definePresence(const Input& input) {
  const fb::Input& source = *input.source;
  if (source.presenceSymbol() < 0) return;
  executor_.dims.setSymbol(source.presenceSymbol(), input.isSet ? 1 : 0);
  for (uint32_t axis = 0; !input.isSet && axis < source.shape()->size(); ++axis) {
    const fb::Expression& extent = plan_->expressions()[source.shape()->Get(axis)];
    if (extent.operation() != fb::Operation::Symbol) continue;
    executor_.dims.setSymbol(static_cast<uint32_t>(extent.value()),
                             source.dimensions()->Get(axis)->min());
  }
}

void Session::defineInputSymbols() {
  for (const Input& input : inputs_) definePresence(input);
  std::ranges::fill(definers_, nullptr);
  for (const Input& input : inputs_) {
    const char* name = input.source->name()->c_str();
    if (!input.isSet) {
      if (input.source->unused() || input.source->presenceSymbol() >= 0) continue;
      fail(RLX_INVALID_ARGUMENT, "input \"%s\" is missing; the plan takes %s%s", name,
           rlx_dtype_name(static_cast<rlx_dtype>(input.source->elementType())),
           declaredShape(*input.source).c_str());
    }
    for (uint32_t axis = 0; axis < input.source->shape()->size(); ++axis) {
      const fb::Expression& extent = plan_->expressions()[input.source->shape()->Get(axis)];
      if (extent.operation() != fb::Operation::Symbol) continue;
      const auto symbol = static_cast<uint32_t>(extent.value());
      const Input* definer = std::exchange(definers_[symbol], &input);
      if (definer != nullptr && executor_.dims.symbol(symbol) != input.shape[axis]) {
        fail(RLX_INVALID_ARGUMENT,
             "dimension \"%s\" is %" PRId64 " in input \"%s\" but %" PRId64
             " in input \"%s\"\n"
             "  if the model mislabels them, compile it with --shape %s=... and another name",
             plan_->root().symbols()->Get(symbol)->name()->c_str(), executor_.dims.symbol(symbol),
             definer->source->name()->c_str(), input.shape[axis], name, name);
      }
      executor_.dims.setSymbol(symbol, input.shape[axis]);
    }
  }
}

void Session::requireOwnMemory(const Output& output) const {
  const char* name = output.source->name()->c_str();
  if (arena_.overlaps(output.offered)) {
    fail(RLX_INVALID_ARGUMENT, "the memory for output \"%s\" overlaps the session's arena", name);
  }
  for (const Output& other : outputs_) {
    if (&other == &output || !overlap(output.offered, other.offered)) continue;
    fail(RLX_INVALID_ARGUMENT, "the memory for output \"%s\" overlaps that of output \"%s\"", name,
         other.source->name()->c_str());
  }
}

/// Thunks write to the caller's memory unless an input lies there. Such an output is made in the
/// arena, and copied when the run has succeeded.
void Session::settleOffers() {
  for (const Output& output : outputs_) {
    std::span<std::byte> direct;
    if (!output.offered.empty()) {
      requireOwnMemory(output);
      const bool isReachable = !device_ || output.offeredKind == MemoryKind::Device;
      const auto isUnder = [&](const Input& input) { return overlap(output.offered, input.given); };
      if (isReachable && std::ranges::none_of(inputs_, isUnder)) direct = output.offered;
    }
    if (output.ownBuffer == nullptr) continue;
    const std::span<std::byte> before = std::exchange(output.ownBuffer->offered, direct);
    if (before.data() != direct.data() || before.size() != direct.size()) ++executor_.offerEpoch;
  }
}

void Session::settleInputs() {
  if (device_) device_->activate();
  hasOutputShapes_ = false;
  if (shapesChanged_) {
    defineInputSymbols();
    schedule_->invalidate();
    shapesChanged_ = false;
  }
  if (addressesChanged_) {
    settleOffers();
    addressesChanged_ = false;
  }
  if (hasInputsInSession_) copyInputsOutOfSession();
}

void Session::bindOutputs() {
  const Stage& last = schedule_->lastStage();
  if (outputsGeneration_ != last.generation()) {
    outputsGeneration_.reset();
    Binder binder(executor_, last.number());
    for (Output& output : outputs_) output.value = binder.denseInput(output.source->value());
    outputsGeneration_ = last.generation();
  }
  for (Output& output : outputs_) output.data = nullptr;
}

void Session::prepare() {
  const DeviceScope scope(device_.get());
  settleInputs();
  Schedule::Visit(*schedule_, executor_).enterFirst();
  if (!schedule_->hasOneStage()) return;
  bindOutputs();
  hasOutputShapes_ = true;
}

void Session::run() {
  enqueue();
  wait();
}

void Session::enqueue() {
  const DeviceScope scope(device_.get());
  endpoints_.startRun();
  try {
    if (needsSystemSeed_ && seededIn_ != processNumber()) {
      restartStreams(seedFromSystem());
      seededIn_ = processNumber();
    }
    settleInputs();
    executor_.supervisor.startRun();
    executor_.planRevision = plan_->requireUnchanged(executor_.cpu.workers);
    runSchedule();
    deliverOutputs();
  } catch (...) {
    endpoints_.endRun(false);
    if (device_) device_->abandon();
    throw;
  }
  endpoints_.endRun(true);
  isInFlight_ = device_ != nullptr;
}

void Session::wait() {
  if (!std::exchange(isInFlight_, false)) return;
  try {
    device_->wait(executor_.supervisor);
  } catch (...) {
    hasOutputShapes_ = false;
    hasResults_ = false;
    --successes_;
    device_->abandon();
    throw;
  }
}

void Session::runSchedule() {
  for (const Input& input : inputs_) {
    if (input.hostData == nullptr) continue;
    const Buffer& buffer = executor_.buffers.at(input.source->buffer());
    device_->copy(buffer.address, input.hostData, buffer.high);
  }
  hasResults_ = false;
  strings_.startRun();
  arena_.startRun();
  try {
    Schedule::Visit visit(*schedule_, executor_);
    if (arena_.hasEarlierFronts() || !schedule_->isBound()) {
      // Once the first stage has its memory, nothing else in the arena is live.
      visit.enterFirst();
      arena_.dropEarlierFronts();
    }
    visit.runAll();
    bindOutputs();
  } catch (const Error& error) {
    // What failed may only have met the leavings of a kernel that gave up, or of a changed file.
    if (error.status() != RLX_CANCELLED && error.status() != RLX_TIMED_OUT) requireSoundRun();
    throw;
  }
  requireSoundRun();
}

void Session::requireSoundRun() {
  executor_.supervisor.poll();
  executor_.requirePlanUnchanged();
}

void Session::deliverOutputs() {
  // All are checked first, since delivering one may overwrite an input.
  for (const Output& output : outputs_) {
    if (output.offered.data() == nullptr || output.bytes() <= std::ssize(output.offered)) {
      continue;
    }
    fail(RLX_OUT_OF_MEMORY, "output \"%s\" of shape %s needs %" PRId64 " bytes, but was given %zu",
         output.source->name()->c_str(), shapeText(output.value.extents()).c_str(), output.bytes(),
         output.offered.size());
  }
  auto result = results_.begin();
  for (Output& output : outputs_) {
    const int64_t bytes = output.value.bytes();
    if (output.isText()) {
      output.data = strings_.deliver(
          result++ - results_.begin(),
          {output.value.address.get<cpu::StringHandle>(), static_cast<size_t>(output.value.count)},
          reinterpret_cast<rlx_string*>(output.offered.data()));
      continue;
    }
    const std::byte* data = deliver(output, bytes);
    output.data = data;
    *result++ = {data, static_cast<size_t>(output.offered.data() == nullptr ? bytes : 0)};
  }
  hasOutputShapes_ = true;
  hasResults_ = true;
  ++successes_;
  if (!arena_.giveBackSurplus(results_)) return;
  for (Input& input : inputs_) input.copy.discardFrom(0);
}

/// Returns where the caller finds it.
inline const std::byte* Session::deliver(Output& output, int64_t bytes) {
  const std::byte* source = output.value.address.get();
  std::byte* target = output.offered.data();
  if (target == nullptr) {
    if (!device_ || leavesOutputsOnDevice_) return source;
    const bool isState = &output >= outputs_.data() + plan_->outputCount();
    if (isState) return source;
    target = output.download.reserve(*device_, MemoryKind::Pinned, bytes);
  } else if (device_ && output.offeredKind == MemoryKind::Pageable) {
    // A copy to pageable memory blocks, where no cancellation would reach it.
    device_->wait(executor_.supervisor);
  }
  if (target != source) executor_.buffers.copy(target, source, bytes);
  return target;
}

rlx_tensor Session::output(size_t index) const {
  const Output& output = outputs_[index];
  if (!hasOutputShapes_) {
    fail(RLX_INVALID_ARGUMENT, "output \"%s\" is not known before a run has succeeded",
         output.source->name()->c_str());
  }
  return {static_cast<rlx_dtype>(outputType(*output.source)), output.source->dimensions()->size(),
          output.value.shape.data(), output.data};
}

std::optional<int64_t> Session::givenExtent(uint32_t expression) const {
  for (const Input& input : std::span(inputs_).first(plan_->inputCount())) {
    for (uint32_t axis = 0; input.isSet && axis < input.source->shape()->size(); ++axis) {
      if (input.source->shape()->Get(axis) == expression) return input.shape[axis];
    }
  }
  return {};
}

void Session::setSeed(uint64_t seed) {
  needsSystemSeed_ = false;
  restartStreams(seed);
}

void Session::restartStreams(uint64_t seed) {
  executor_.seed = seed;
  if (device_) device_->setSeed(seed);
  for (auto& [stream, executions] : randomCounters_) executions = 0;
}

}  // namespace rlx::runtime
