#include "runtime/session/session.h"

#include <algorithm>
#include <cinttypes>
#include <limits>
#include <string>
#include <utility>

namespace rlx::runtime {
namespace {

std::string declaredShape(const fb::Input& input) {
  std::string text;
  for (const fb::Dimension* dimension : *input.dimensions()) {
    if (!text.empty()) text += ", ";
    text +=
        !dimension->name()->empty() ? dimension->name()->str() : std::to_string(dimension->min());
  }
  return "[" + text + "]";
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

}  // namespace

int64_t bytesOfInput(const fb::Input& input, const rlx_tensor& tensor) {
  const char* name = input.name()->c_str();
  const auto type = static_cast<ElementType>(input.elementType());
  if (static_cast<int>(tensor.dtype) != input.elementType()) {
    fail(RLX_INVALID_ARGUMENT, "input \"%s\" has type %s, but the plan takes %s", name,
         rlx_dtype_name(tensor.dtype), rlx_dtype_name(static_cast<rlx_dtype>(type)));
  }
  if (tensor.rank > 0 && tensor.shape == nullptr) {
    fail(RLX_INVALID_ARGUMENT, "input \"%s\" has a null shape", name);
  }
  const std::span<const int64_t> shape(tensor.shape, tensor.rank);
  const auto failShape = [&](const std::string& detail) {
    fail(RLX_INVALID_ARGUMENT, "input \"%s\" has shape %s, but the plan takes %s%s", name,
         shapeText(shape).c_str(), declaredShape(input).c_str(), detail.c_str());
  };
  if (shape.size() != input.dimensions()->size()) failShape("");
  int64_t bytes = elementSize(type);
  for (uint32_t axis = 0; axis < shape.size(); ++axis) {
    const fb::Dimension& dimension = *input.dimensions()->Get(axis);
    if (shape[axis] < 0) failShape("");
    if (shape[axis] < dimension.min() || shape[axis] > dimension.max()) {
      if (dimension.name()->empty()) failShape("");
      failShape(" with " + dimension.name()->str() + " from " + std::to_string(dimension.min()) +
                " to " + std::to_string(dimension.max()));
    }
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes) || bytes > kMaxBufferBytes) {
      failShape(" of a possible size");
    }
  }
  return bytes;
}

Session::Session(std::shared_ptr<const Plan> plan, const Options& options)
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
  if (device_ && leavesOutputsOnDevice_ && plan_->root().stateCount() > 0) {
    fail(RLX_INVALID_ARGUMENT, "a plan with state can't leave its outputs on the device");
  }
  executor_.endpoints = &endpoints_;
  executor_.staging = &staging_;
  if (device_) executor_.stream = device_->stream();
  executor_.cpu.isa = options.isa;
  if (pool_ && pool_->count() > 1) executor_.cpu.workers = pool_.get();
  Loader loader{executor_, randomCounters_};
  schedule_ = std::make_unique<Schedule>(0, loader);
  for (const fb::Input* input : *plan_->root().inputs()) useDefault(inputs_.emplace_back(input));
  for (const fb::Output* output : *plan_->root().outputs()) outputs_.push_back({output});
  deviceScope_.reset();
}

Session::~Session() {
  deviceScope_.emplace(device_.get());
  if (device_) device_->abandon();
}

void Session::useDefault(Input& input) {
  input.hostData = nullptr;
  Buffer& buffer = executor_.buffers.at(input.source->buffer());
  input.isSet = input.source->defaultValue() != nullptr;
  buffer.address = arena_.base();
  buffer.high = 0;
  shapesChanged_ = true;
  if (!input.isSet) return;
  const BoundOperand value = Binder(executor_, 0).denseInput(input.source->defaultValue());
  require(plan_->root().buffers()->Get(input.source->defaultValue()->buffer())->kind() ==
              fb::BufferKind::Weights,
          "weights as an input's default");
  input.shape = value.shape;
  buffer.address = value.address.get();
  buffer.high = value.bytes();
}

void Session::setInput(size_t index, const rlx_tensor* tensor) {
  Input& input = inputs_[index];
  addressesChanged_ = true;
  if (tensor == nullptr) {
    useDefault(input);
    return;
  }
  const int64_t bytes = bytesOfInput(*input.source, *tensor);
  if (bytes > 0 &&
      (tensor->data == nullptr ||
       reinterpret_cast<uintptr_t>(tensor->data) % rlx_dtype_size(tensor->dtype) != 0)) {
    fail(RLX_INVALID_ARGUMENT, "the data of input \"%s\" is null or not aligned to its elements",
         input.source->name()->c_str());
  }
  auto* address =
      bytes > 0 ? static_cast<std::byte*>(const_cast<void*>(tensor->data)) : arena_.base();
  const bool needsUpload = device_ && bytes > 0 && device_->kindOf(address) != MemoryKind::Device;
  if (needsUpload) address = input.upload.reserve(*device_, MemoryKind::Device, bytes);
  input.hostData = needsUpload ? tensor->data : nullptr;
  Buffer& buffer = executor_.buffers.at(input.source->buffer());
  if (!input.isSet || bytes != buffer.high ||
      !std::equal(tensor->shape, tensor->shape + tensor->rank, input.shape.begin())) {
    std::copy_n(tensor->shape, tensor->rank, input.shape.begin());
    input.isSet = true;
    shapesChanged_ = true;
  }
  buffer.address = address;
  buffer.high = bytes;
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
  if (output.source->ownsBuffer()) {
    const bool isReachable = !device_ || output.offeredKind == MemoryKind::Device;
    executor_.buffers.at(output.source->value()->buffer()).offered =
        isReachable ? memory : std::span<std::byte>();
    ++executor_.offerEpoch;
  }
}

void Session::defineInputSymbols() {
  std::ranges::fill(definers_, nullptr);
  for (const Input& input : inputs_) {
    const char* name = input.source->name()->c_str();
    if (!input.isSet) {
      if (input.source->unused()) continue;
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

void Session::requireNoOverlap() {
  for (const Output& output : outputs_) {
    if (output.offered.empty()) continue;
    const auto refuse = [&](const char* kind, const flatbuffers::String* other) {
      fail(RLX_INVALID_ARGUMENT, "the memory for output \"%s\" overlaps that of %s \"%s\"",
           output.source->name()->c_str(), kind, other->c_str());
    };
    for (const Input& input : inputs_) {
      const Buffer& buffer = executor_.buffers.at(input.source->buffer());
      const std::span<const std::byte> bytes(buffer.address, buffer.high);
      if (overlap(output.offered, bytes)) refuse("input", input.source->name());
    }
    for (const Output& other : outputs_) {
      if (&other != &output && overlap(output.offered, other.offered)) {
        refuse("output", other.source->name());
      }
    }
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
    requireNoOverlap();
    addressesChanged_ = false;
  }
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
    settleInputs();
    executor_.supervisor.startRun();
    runSchedule();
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
  Schedule::Visit(*schedule_, executor_).runAll();
  bindOutputs();
  for (Output& output : outputs_) deliver(output);
  hasOutputShapes_ = true;
}

void Session::deliver(Output& output) {
  const std::byte* source = output.value.address.get();
  output.data = source;
  if (device_ && output.offered.data() == nullptr && !leavesOutputsOnDevice_) {
    std::byte* copy = output.download.reserve(*device_, MemoryKind::Pinned, output.value.bytes());
    device_->copy(copy, source, output.value.bytes());
    output.data = copy;
  }
  if (output.offered.data() == nullptr || output.offered.data() == output.data) return;
  if (output.value.bytes() > std::ssize(output.offered)) {
    fail(RLX_OUT_OF_MEMORY, "output \"%s\" of shape %s needs %" PRId64 " bytes, but was given %zu",
         output.source->name()->c_str(), shapeText(output.value.extents()).c_str(),
         output.value.bytes(), output.offered.size());
  }
  // A copy to pageable memory blocks, where no cancellation would reach it.
  if (device_ && output.offeredKind == MemoryKind::Pageable) device_->wait(executor_.supervisor);
  executor_.buffers.copy(output.offered.data(), source, output.value.bytes());
  output.data = output.offered.data();
}

rlx_tensor Session::output(size_t index) const {
  const Output& output = outputs_[index];
  if (!hasOutputShapes_) {
    fail(RLX_INVALID_ARGUMENT, "output \"%s\" is not known before a run has succeeded",
         output.source->name()->c_str());
  }
  return {static_cast<rlx_dtype>(output.value.type), static_cast<size_t>(output.value.rank),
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
  executor_.seed = seed;
  if (device_) device_->setSeed(seed);
  for (auto& [stream, executions] : randomCounters_) executions = 0;
}

}  // namespace rlx::runtime
