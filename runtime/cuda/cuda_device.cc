#include "runtime/cuda/cuda_device.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <string>
#include <utility>

#include "kernels/cuda/loop.h"
#include "kernels/cuda/movement.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/convolutions.h"
#include "runtime/cuda/thunks.h"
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
    : plan_(plan), index_(options.index) {
  require(plan.root().deviceCode() != nullptr, "a device plan's code");
  int count = 0;
  check(cudaGetDeviceCount(&count), "counting the devices");
  if (index_ < 0 || index_ >= count) {
    fail(RLX_UNAVAILABLE, "there is no CUDA device %d: this process sees %d", index_, count);
  }
  check(cudaSetDevice(index_), "starting the device");
  resident_ = ResidentPlan::of(plan, index_);
  if (options.stream == nullptr) ownStream_ = newStream(cudaStreamDefault);
  stream_ = ownStream_ ? ownStream_.get() : static_cast<cudaStream_t>(options.stream);
  status_ = allocate(MemoryKind::Pinned, sizeof(cuda::Status));
  status() = {};
}

CudaDevice::~CudaDevice() = default;

CudaDevice::Stream CudaDevice::newStream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "making a stream");
  return Stream(stream);
}

void CudaDevice::activate() {
  check(cudaSetDevice(index_), "choosing the device");
  if (!pendingSeed_ || !seed_) return;
  constexpr uint64_t kNone = 0;
  store(seed_.get(), &*pendingSeed_, sizeof(uint64_t));
  for (const auto& [number, count] : executions_) store(count.get(), &kNone, sizeof kNone);
  pendingSeed_.reset();
}

std::unique_ptr<Thunk> CudaDevice::makeThunk(const fb::Thunk& thunk, Loader& loader) {
  if (thunk.kernel() != nullptr) return makeGeneratedThunk(thunk, *this, loader);
  for (const auto make : {makeDeviceDenseThunk, makeDeviceAxisThunk, makeDeviceMovementThunk,
                          makeDeviceBlockedThunk}) {
    if (std::unique_ptr<Thunk> made = make(thunk, *this)) return made;
  }
  return nullptr;
}

MemoryKind CudaDevice::kindOf(const void* address) {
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
  check(cudaSetDevice(index_), "choosing the device");
  const std::string doing = "allocating " + std::to_string(bytes) + " bytes";
  void* memory = nullptr;
  if (kind == MemoryKind::Device) {
    check(cudaMalloc(&memory, bytes), doing.c_str());
    return {static_cast<std::byte*>(memory), Destroy<void*, cudaFree>()};
  }
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), doing.c_str());
  return {static_cast<std::byte*>(memory), Destroy<void*, cudaFreeHost>()};
}

void CudaDevice::copy(void* target, const void* source, int64_t bytes) {
  if (bytes == 0) return;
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
  cudaError_t state = cudaStreamQuery(stream_);
  for (; state == cudaErrorNotReady; state = cudaStreamQuery(stream_)) supervisor.poll();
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
  static_cast<volatile cuda::Status&>(status()).mustStop = 1;
  // The failure that led here is the one to report, and a lasting one will come again.
  static_cast<void>(cudaSetDevice(index_));
  static_cast<void>(cudaStreamSynchronize(stream_));
  static_cast<void>(cudaGetLastError());
  status() = {};
}

void CudaDevice::capture(cudaGraph_t graph, const std::function<void()>& enqueue) {
  // Not the session's own stream, which may be one that can't be captured.
  const Stream captured = newStream(cudaStreamNonBlocking);
  check(cudaStreamBeginCaptureToGraph(captured.get(), graph, nullptr, nullptr, 0,
                                      cudaStreamCaptureModeRelaxed),
        "starting to capture a graph");
  cudaStream_t outer = std::exchange(stream_, captured.get());
  try {
    enqueue();
  } catch (...) {
    static_cast<void>(cudaStreamEndCapture(std::exchange(stream_, outer), &graph));
    throw;
  }
  check(cudaStreamEndCapture(std::exchange(stream_, outer), &graph), "capturing a graph");
}

std::unique_ptr<Recording> CudaDevice::record(const std::function<void()>& enqueue) {
  cudaGraph_t created = nullptr;
  check(cudaGraphCreate(&created, 0), "making a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(created);
  capture(graph.get(), enqueue);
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

extern "C" RLX_API rlx::runtime::Device* rlx_open_cuda_device(
    const char* build, const rlx::runtime::Plan& plan, const rlx::runtime::DeviceOptions& options) {
  using namespace rlx::runtime;
  prepareUnwinder();
  if (std::strcmp(build, deviceInterfaceBuild()) != 0) {
    fail(RLX_UNAVAILABLE, "the CUDA module (%s) and the runtime (%s) come from different builds",
         deviceInterfaceBuild(), build);
  }
  return new CudaDevice(plan, options);
}
