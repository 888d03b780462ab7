#include "runtime/cuda/cuda_device.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "kernels/cuda/loop.h"
#include "kernels/cuda/movement.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/convolutions.h"
#include "runtime/device/waiting.h"
#include "runtime/plan/plan.h"

namespace rlx::runtime {
namespace {

class GraphRecording final : public Recording {
 public:
  GraphRecording(cudaGraph_t graph, cudaStream_t stream) : stream_(stream) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph), "instantiating a graph");
    executable_.reset(executable);
  }

  void replay() override {
    check(cudaGraphLaunch(executable_.get(), stream_), "launching a graph");
  }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
  cudaStream_t stream_;
};

std::string describe(const cuda::Status& status) {
  switch (status.fault) {
    case cuda::Fault::DivisionByZero: return "integer division by zero";
    case cuda::Fault::NoCandidate:
      return "a row has no candidate to draw: every logit in it is -inf or NaN";
    default:
      return "index " + std::to_string(status.index) + " is out of range for an axis of extent " +
             std::to_string(status.bound);
  }
}

/// A poll takes about as long as a small kernel. So a light body makes many trips between polls,
/// and one that generates a token makes few.
int64_t tripsPerPollOf(cudaGraph_t body) {
  constexpr int64_t kNodesPerPoll = 512;
  size_t nodes = 0;
  check(cudaGraphGetNodes(body, nullptr, &nodes), "counting a graph's nodes");
  return std::max<int64_t>(kNodesPerPoll / static_cast<int64_t>(nodes + 1), 1);
}

}  // namespace

CudaDevice::CudaDevice(const Plan& plan, const DeviceOptions& options)
    : plan_(plan), index_(options.index), context_(index_), scope_(std::in_place, context_) {
  require(plan.root().deviceCode() != nullptr, "a device plan's code");
  resident_ = ResidentPlan::of(plan, index_);
  if (options.stream == nullptr) ownStream_ = newStream(cudaStreamDefault);
  stream_ = ownStream_ ? ownStream_.get() : static_cast<cudaStream_t>(options.stream);
  status_ = allocate(MemoryKind::Pinned, sizeof(cuda::Status));
  status() = {};
  scope_.reset();
}

CudaDevice::~CudaDevice() {
  scope_.emplace(context_);
}

std::span<std::byte> CudaDevice::reserve() {
  const ContextScope scope(context_);
  return addresses_.emplace(index_, plan_.root().arenaBytes()).all();
}

void CudaDevice::commit(std::span<std::byte> range) {
  const ContextScope scope(context_);
  addresses_->commit(range);
}

CudaDevice::Stream CudaDevice::newStream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "making a stream");
  return Stream(stream);
}

void CudaDevice::activate() {
  if (!pendingSeed_ || !seed_) return;
  constexpr uint64_t kNone = 0;
  store(seed_.get(), &*pendingSeed_, sizeof(uint64_t));
  for (const auto& [number, count] : executions_) store(count.get(), &kNone, sizeof kNone);
  pendingSeed_.reset();
}

MemoryKind CudaDevice::kindOf(const void* address) {
  const ContextScope scope(context_);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "asking where memory lies");
  if (attributes.type == cudaMemoryTypeUnregistered) return MemoryKind::Pageable;
  if (attributes.type == cudaMemoryTypeHost) return MemoryKind::Pinned;
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != index_) {
    fail(RLX_INVALID_ARGUMENT, "the memory is on CUDA device %d, but the session is on device %d",
         attributes.device, index_);
  }
  return MemoryKind::Device;
}

std::shared_ptr<std::byte> CudaDevice::allocate(MemoryKind kind, int64_t bytes) {
  const ContextScope scope(context_);
  const std::string doing = "allocating " + std::to_string(bytes) + " bytes";
  const bool isDevice = kind == MemoryKind::Device;
  void* memory = nullptr;
  check(isDevice ? cudaMalloc(&memory, bytes) : cudaHostAlloc(&memory, bytes, cudaHostAllocMapped),
        doing.c_str());
  return {static_cast<std::byte*>(memory), [isDevice, context = context_](std::byte* released) {
            const ContextScope releasing(context);
            static_cast<void>(isDevice ? cudaFree(released) : cudaFreeHost(released));
          }};
}

void CudaDevice::copy(void* target, const void* source, int64_t bytes) {
  if (bytes == 0) return;
  const ContextScope scope(context_);
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream_), "copying memory");
}

void CudaDevice::store(void* target, const void* source, int64_t bytes) {
  cuda::store(context(), source, bytes, target);
  check(cudaGetLastError(), "launching a kernel");
}

void CudaDevice::fetch(void* target, const void* source, int64_t bytes, Supervisor& supervisor) {
  std::byte* pinned = fetched_.reserve(*this, MemoryKind::Pinned, bytes);
  copy(pinned, source, bytes);
  wait(supervisor);
  if (bytes > 0) std::memcpy(target, pinned, bytes);
}

void CudaDevice::wait(Supervisor& supervisor) {
  const ContextScope scope(context_);
  cudaError_t state = cudaSuccess;
  waitUntil([&] { return (state = cudaStreamQuery(stream_)) != cudaErrorNotReady; }, supervisor);
  check(state, "running kernels");
  throwIfFaulted();
}

void CudaDevice::throwIfFaulted() const {
  if (status().fault == cuda::Fault::None) return;
  Error error(RLX_RUN_FAILED, describe(status()));
  error.locate(plan_.originText(status().origin));
  throw Error(error);
}

void CudaDevice::abandon() noexcept {
  const ContextScope scope(context_);
  static_cast<volatile cuda::Status&>(status()).mustStop = 1;
  // The failure that led here is the one to report, and a lasting one will come again.
  static_cast<void>(cudaStreamSynchronize(stream_));
  static_cast<void>(cudaGetLastError());
  status() = {};
}

cudaGraph_t CudaDevice::capture(cudaGraph_t into, const std::function<void()>& enqueue) {
  // Not the session's own stream, which may be one that can't be captured.
  const Stream captured = newStream(cudaStreamNonBlocking);
  constexpr auto kMode = cudaStreamCaptureModeRelaxed;
  check(into != nullptr
            ? cudaStreamBeginCaptureToGraph(captured.get(), into, nullptr, nullptr, 0, kMode)
            : cudaStreamBeginCapture(captured.get(), kMode),
        "starting to capture a graph");
  cudaStream_t outer = std::exchange(stream_, captured.get());
  cudaGraph_t graph = nullptr;
  try {
    enqueue();
  } catch (...) {
    const cudaError_t ending = cudaStreamEndCapture(std::exchange(stream_, outer), &graph);
    if (ending == cudaSuccess && into == nullptr) static_cast<void>(cudaGraphDestroy(graph));
    static_cast<void>(cudaGetLastError());
    throw;
  }
  check(cudaStreamEndCapture(std::exchange(stream_, outer), &graph), "capturing a graph");
  return graph;
}

std::unique_ptr<Recording> CudaDevice::record(const std::function<void()>& enqueue) {
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(capture(nullptr, enqueue));
  return std::make_unique<GraphRecording>(graph.get(), stream_);
}

void CudaDevice::recordLoop(const DeviceLoop& loop, const std::function<void()>& enqueueTrip) {
  constexpr const char* kDoing = "adding a loop to a graph";
  cudaStreamCaptureStatus state{};
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream_, &state, nullptr, &graph), kDoing);
  cuda::WhileLoop node{0, loop.condition, reinterpret_cast<int64_t*>(loop.trip), loop.maxTrips};
  check(cudaGraphConditionalHandleCreate(&node.handle, graph), kDoing);
  const auto decide = [&](bool isFirst) {
    cuda::decideTrip(context(), node, isFirst);
    check(cudaGetLastError(), kDoing);
  };
  decide(true);

  const cudaGraphNode_t* before = nullptr;
  size_t beforeCount = 0;
  check(cudaStreamGetCaptureInfo(stream_, &state, nullptr, &graph, &before, nullptr, &beforeCount),
        kDoing);
  cudaGraphNodeParams parameters = {.type = cudaGraphNodeTypeConditional};
  parameters.conditional.handle = node.handle;
  parameters.conditional.type = cudaGraphCondTypeWhile;
  parameters.conditional.size = 1;
  cudaGraphNode_t added = nullptr;
  check(cudaGraphAddNode(&added, graph, before, nullptr, beforeCount, &parameters), kDoing);
  check(cudaStreamUpdateCaptureDependencies(stream_, &added, nullptr, 1,
                                            cudaStreamSetCaptureDependencies),
        kDoing);
  cudaGraph_t body = parameters.conditional.phGraph_out[0];
  capture(body, [&] {
    enqueueTrip();
    node.tripsPerPoll = tripsPerPollOf(body);
    decide(false);
  });
}

cuda::RandomStream CudaDevice::randomStream(uint32_t number, uint64_t nodeSeed) {
  const auto word = [&](std::shared_ptr<std::byte>& memory) {
    if (!memory) memory = allocate(MemoryKind::Device, sizeof(uint64_t));
    return reinterpret_cast<uint64_t*>(memory.get());
  };
  return {word(seed_), word(executions_[number]), nodeSeed, number};
}

Blas& CudaDevice::blas() {
  if (!blas_) blas_ = std::make_unique<Blas>(plan_.root().deviceCode()->allowsTf32());
  return *blas_;
}

Convolutions& CudaDevice::convolutions() {
  if (!convolutions_)
    convolutions_ = std::make_unique<Convolutions>(plan_.root().deviceCode()->allowsTf32());
  return *convolutions_;
}

}  // namespace rlx::runtime
