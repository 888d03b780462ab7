// The executor's side of a device plan, on a device that the host only pretends to be.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "compiler/compile.h"
#include "compiler/error.h"
#include "runtime/session.h"
#include "runtime/thunks/families.h"
#include "tests/tools/scratch_folder.h"

namespace rlx::runtime {
namespace {

/// Its memory can be touched only inside its own functions and thunks, so an executor that reads a
/// device address crashes. Its thunks are the CPU's.
class PretendedDevice final : public Device {
 public:
  static inline int64_t copiedBytes = 0;

  explicit PretendedDevice(const Plan& plan)
      : memory_(static_cast<std::byte*>(
            mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        weights_(take(std::ssize(plan.weights()))) {
    store(weights_, plan.weights().data(), std::ssize(plan.weights()));
  }
  ~PretendedDevice() override { munmap(memory_, kBytes); }

  std::span<std::byte> reserve() override { return {take(kBytes / 2), kBytes / 2}; }
  void commit(std::span<std::byte> /*range*/) override {}
  void activate() override {}
  std::byte* weights() override { return weights_; }

  std::unique_ptr<Thunk> makeThunk(const fb::Thunk& thunk, Loader& loader) override {
    for (const auto make :
         {makeElementwiseThunk, makeReductionThunk, makeIndexingThunk, makeBasicThunk}) {
      if (thunk.kind_type() == fb::ThunkKind::ReadDims) break;
      if (auto made = make(thunk, loader))
        return std::make_unique<Admitted>(*this, std::move(made));
    }
    return nullptr;
  }

  MemoryKind kindOf(const void* address) override {
    return address >= memory_ && address < memory_ + kBytes ? MemoryKind::Device
                                                            : MemoryKind::Pageable;
  }
  std::shared_ptr<std::byte> allocate(MemoryKind kind, int64_t bytes) override {
    if (kind == MemoryKind::Device) return {take(bytes), [](std::byte* /*kept*/) {}};
    return {static_cast<std::byte*>(std::aligned_alloc(64, roundUp(bytes, 64))), std::free};
  }

  void copy(void* target, const void* source, int64_t bytes) override {
    if (kindOf(target) != kindOf(source)) copiedBytes += bytes;
    store(target, source, bytes);
  }
  void store(void* target, const void* source, int64_t bytes) override {
    admit([&] { std::memmove(target, source, bytes); });
  }
  void fetch(void* target, const void* source, int64_t bytes, Supervisor& /*supervisor*/) override {
    store(target, source, bytes);
  }
  void wait(Supervisor& /*supervisor*/) override {}
  void abandon() noexcept override {}
  void setSeed(uint64_t /*seed*/) noexcept override {}
  std::unique_ptr<Recording> record(const std::function<void()>& /*enqueue*/) override {
    throw std::logic_error("none of its thunks is recordable");
  }
  void recordLoop(const DeviceLoop& /*loop*/, const std::function<void()>& enqueue) override {
    record(enqueue);
  }

 private:
  static constexpr int64_t kBytes = int64_t{16} << 20;

  class Admitted final : public Thunk {
   public:
    Admitted(PretendedDevice& device, std::unique_ptr<Thunk> inner)
        : device_(device), inner_(std::move(inner)) {}
    void bind(Binder& binder) override { inner_->bind(binder); }
    void run(Executor& executor) override {
      device_.admit([&] { inner_->run(executor); });
    }

   private:
    PretendedDevice& device_;
    std::unique_ptr<Thunk> inner_;
  };

  std::byte* take(int64_t bytes) {
    return memory_ + std::exchange(taken_, taken_ + roundUp(bytes, 64));
  }
  void admit(const std::function<void()>& work) {
    mprotect(memory_, kBytes, PROT_READ | PROT_WRITE);
    work();
    mprotect(memory_, kBytes, PROT_NONE);
  }

  std::byte* memory_;
  int64_t taken_ = 0;
  std::byte* weights_;
};

/// Runs a graph from one float32 vector to another, at each length, in one session.
std::vector<std::vector<float>> run(const std::string& graph,
                                    const compiler::CompileOptions& options,
                                    const std::vector<int64_t>& lengths) {
  const tools::ScratchFolder folder;
  const std::string path =
      folder.write("model.onnxtxt", R"(<ir_version: 10, opset_import: ["" : 21]>)" + graph);
  compiler::PlanImage image;
  try {
    image = compiler::compile(path, options);
  } catch (const compiler::CompileError& error) {
    if (std::string_view(error.what()).find("needs NVRTC") == std::string_view::npos) throw;
    SKIP("NVRTC is not installed");
  }
  const compiler::AlignedBytes bytes = image.toMemory();
  const auto pretend = [](const Plan& plan,
                          const DeviceOptions& /*options*/) -> std::unique_ptr<Device> {
    return std::make_unique<PretendedDevice>(plan);
  };
  Session session(std::make_shared<const Plan>(std::span(bytes.get(), image.size())),
                  {.openDevice = pretend});
  std::vector<std::vector<float>> results;
  for (const int64_t length : lengths) {
    std::vector<float> x(length);
    std::iota(x.begin(), x.end(), -2.0F);
    const rlx_tensor input{RLX_FLOAT32, 1, &length, x.data()};
    session.setInput(0, &input);
    session.run();
    const rlx_tensor y = session.output(0);
    const auto* first = static_cast<const float*>(y.data);
    results.emplace_back(
        first, first + std::accumulate(y.shape, y.shape + y.rank, int64_t{1}, std::multiplies()));
  }
  return results;
}

compiler::CompileOptions forCuda(compiler::ScanPlacement placement) {
  return {.unrollTrips = 0,
          .target = compiler::Target::Cuda,
          .cuda = {.architectures = {80}, .scanPlacement = placement}};
}

TEST_CASE("a loop with a growing carry, a stack and a host thunk runs wherever it is placed") {
  const std::string graph = R"(
    g (float[N] x) => (float[] y) <int64 most = {5}, bool go = {1}, float limit = {1000}> {
      grown, counts = Loop <body = step (int64 trip, bool going, float[] list) => (bool again, float[] next, float count) {
        at = NonZero(list)
        total = ReduceSum <keepdims = 0> (at)
        raised = Add(total, trip)
        count = Cast <to = 1> (raised)
        again = Less(count, limit)
        shifted = Add(list, count)
        next = Concat <axis = 0> (list, shifted)
      }> (most, go, x)
      y = Concat <axis = 0> (grown, counts)
    })";
  using enum compiler::ScanPlacement;
  const compiler::ScanPlacement placement = GENERATE(Auto, Host, Device);
  const std::vector<int64_t> lengths = {3, 40, 1, 3};
  CHECK(run(graph, forCuda(placement), lengths) == run(graph, {}, lengths));
}

TEST_CASE("only the buffers that a host thunk touches are staged") {
  const std::string graph = R"(
    g (float[N] x) => (float[] y) <int64[1] start = {0}, int64[1] end = {4}> {
      large = Mul(x, x)
      few = Slice(large, start, end)
      at = NonZero(few)
      positions = Cast <to = 1> (at)
      peak = ReduceMax(large)
      y = Add(positions, peak)
    })";
  constexpr int64_t kLength = 100000;
  PretendedDevice::copiedBytes = 0;
  CHECK(run(graph, forCuda(compiler::ScanPlacement::Auto), {kLength}) == run(graph, {}, {kLength}));
  CHECK(PretendedDevice::copiedBytes > kLength * sizeof(float));
  CHECK(PretendedDevice::copiedBytes < kLength * sizeof(float) + 1000);
}

}  // namespace
}  // namespace rlx::runtime
