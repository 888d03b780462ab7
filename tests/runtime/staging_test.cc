// The executor's side of a device plan, on a device that the host only pretends to be.
#include <array>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/pretended_session.h"

namespace rlx::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using compiler::ScanPlacement;

std::vector<std::vector<float>> run(std::string_view graph, const compiler::CompileOptions& options,
                                    const std::vector<int64_t>& lengths) {
  return VectorSession(compileOrSkip(graph, options)).runEach(lengths);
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
  using enum ScanPlacement;
  const ScanPlacement placement = GENERATE(Auto, Host, Device);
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
  PretendedDevice::counts = {};
  CHECK(run(graph, forCuda(), {kLength}) == run(graph, {}, {kLength}));
  CHECK(PretendedDevice::counts.copiedBytes > kLength * sizeof(float));
  CHECK(PretendedDevice::counts.copiedBytes < kLength * sizeof(float) + 1000);
}

TEST_CASE("a hook leaves the device only while it has a callback") {
  const PlanBytes plan = compileOrSkip(R"(
    g (float[N] x) => (float[N] y) <int64 most = {9}, bool go = {1}, float one = {1}> {
      y = Loop <body = step (int64 trip, bool going, float[N] value) => (bool again, float[N] next) {
        next = Add(value, one)
        seen, again = ai.rlx.Hook <name = "next"> (next)
      }> (most, go, x)
    })",
                                       forCuda());
  VectorSession session(plan);
  const std::vector<float> allTrips = {7, 8};
  const auto checkIdleRun = [&] {
    PretendedDevice::counts = {};
    CHECK(session.run(2) == allTrips);
    CHECK(PretendedDevice::counts.replays == 1);
    CHECK(PretendedDevice::counts.waits == 1);
    CHECK(PretendedDevice::counts.copiedBytes == 2 * std::span(allTrips).size_bytes());
  };
  CHECK(session.run(2) == allTrips);
  checkIdleRun();
  CHECK(PretendedDevice::counts.recordedLoops == 1);

  std::vector<float> seen;
  const auto stopAtOne = [](void* user, const char* /*name*/, const rlx_tensor* tensor) {
    const float first = *static_cast<const float*>(tensor->data);
    static_cast<std::vector<float>*>(user)->push_back(first);
    return first == 1 ? 1 : 0;
  };
  session->endpoints().setHook("next", stopAtOne, &seen);
  CHECK(session.run(2) == std::vector<float>{1, 2});
  CHECK(session.run(2) == std::vector<float>{1, 2});
  CHECK(seen == std::vector<float>{-1, 0, 1, -1, 0, 1});

  session->endpoints().setHook("next", nullptr, nullptr);
  checkIdleRun();
}

void doubleElements(const rlx_call& call) {
  const auto* x = static_cast<const float*>(call.inputs[0].data);
  auto* y = static_cast<float*>(call.results[0].data);
  for (int64_t index = 0; index < call.inputs[0].shape[0]; ++index) y[index] = 2 * x[index];
}

/// A function of each sort for one name. Each fails the run if it is given the other's memory.
struct Doubling {
  static const char* onHost(void* user, const rlx_call* call) {
    if (call->stream != nullptr) return "it was given a stream";
    ++static_cast<Doubling*>(user)->hostCalls;
    doubleElements(*call);
    return nullptr;
  }

  static const char* onDevice(void* user, const rlx_call* call) {
    auto* device = static_cast<PretendedDevice*>(call->stream);
    if (device == nullptr || device->kindOf(call->inputs[0].data) != runtime::MemoryKind::Device ||
        device->kindOf(call->results[0].data) != runtime::MemoryKind::Device) {
      return "it was given the host's memory";
    }
    ++static_cast<Doubling*>(user)->deviceCalls;
    device->enqueue([&] { doubleElements(*call); });
    return nullptr;
  }

  int hostCalls = 0;
  int deviceCalls = 0;
  std::array<rlx_function, 1> host = {{{"double", onHost, this, 0}}};
  std::array<rlx_function, 1> device = {{{"double", onDevice, this, 1}}};
  std::array<rlx_function, 2> both = {host[0], device[0]};
};

constexpr std::string_view kCallsInLoop = R"(
  g (float[N] x) => (float[N] y) <int64 most = {3}, bool go = {1}> {
    start = ai.rlx.CustomCall <name = "double"> (x)
    y = Loop <body = step (int64 trip, bool going, float[N] value) => (bool again, float[N] next) {
      again = Identity(going)
      next = ai.rlx.CustomCall <name = "double"> (value)
    }> (most, go, start)
  })";

TEST_CASE("a device function is called on every trip of every run, with no copy and no wait") {
  const PlanBytes plan = compileOrSkip(kCallsInLoop, forCuda());
  Doubling doubling;
  VectorSession session(plan, doubling.both);
  const std::vector<float> expected = {-32, -16};
  for (int run = 1; run <= 3; ++run) {
    PretendedDevice::counts = {};
    CHECK(session.run(2) == expected);
    CHECK(doubling.deviceCalls == 4 * run);
    CHECK(PretendedDevice::counts.waits == 1);
    CHECK(PretendedDevice::counts.copiedBytes == 2 * std::span(expected).size_bytes());
  }
  CHECK(doubling.hostCalls == 0);

  CHECK(VectorSession(plan, doubling.host).run(2) == expected);
  CHECK(doubling.hostCalls == 4);
}

TEST_CASE("a host thunk doesn't draw a loop with a custom call off the device") {
  const PlanBytes plan = compileOrSkip(R"(
    g (float[N] x) => (float[N] y) <int64 most = {3}, bool go = {1}> {
      y = Loop <body = step (int64 trip, bool going, float[N] value) => (bool again, float[N] next) {
        again = Identity(going)
        next = ai.rlx.CustomCall <name = "double"> (value)
        sent = ai.rlx.Outfeed <name = "out"> (next)
      }> (most, go, x)
    })",
                                       forCuda());
  Doubling doubling;
  CHECK(VectorSession(plan, doubling.device).run(2) == std::vector<float>{-16, -8});
  CHECK(doubling.deviceCalls == 3);
}

TEST_CASE("a device function is never given the host's memory") {
  const bool isCpuPlan = GENERATE(false, true);
  const PlanBytes plan = compileOrSkip(
      kCallsInLoop, isCpuPlan ? compiler::CompileOptions() : forCuda(ScanPlacement::Host));
  Doubling doubling;
  CHECK_THROWS_WITH(VectorSession(plan, doubling.device),
                    ContainsSubstring("\"double\" takes a device's memory") &&
                        ContainsSubstring(isCpuPlan ? "--target cuda" : "--scan-on host"));
  CHECK(VectorSession(plan, doubling.both).run(2) == std::vector<float>{-32, -16});
  CHECK(doubling.hostCalls == (isCpuPlan ? 4 : 3));
  CHECK(doubling.deviceCalls == (isCpuPlan ? 0 : 1));
}

}  // namespace
}  // namespace rlx::testing
