// What a session does with its device and its thread, on a device that the host pretends to be.
#include <chrono>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "runtime/device/waiting.h"
#include "runtime/session/state.h"
#include "tests/support/pretended_session.h"

namespace rlx::testing {
namespace {

constexpr std::string_view kLoop = R"(
  g (float[N] x) => (float[N] y) <int64 most = {50}, bool go = {1}, float limit = {20}> {
    start = Abs(x)
    y = Loop <body = step (int64 trip, bool going, float[N] now) => (bool again, float[N] next) {
      shares = Softmax(now)
      next = Add(now, shares)
      top = ReduceMax <keepdims = 0> (next)
      again = Less(top, limit)
    }> (most, go, start)
  })";

struct Refusing {
  Refusing() { PretendedDevice::counts = {}; }
  ~Refusing() { PretendedDevice::refusals = {}; }
};

TEST_CASE_METHOD(Refusing, "a loop that the device refuses is driven by the host on every run") {
  const std::vector<int64_t> lengths(64, 3);
  const auto expected = VectorSession(compileOrSkip(kLoop, {})).runEach(lengths);
  PretendedDevice::refusals.loops = true;
  CHECK(VectorSession(compileOrSkip(kLoop, forCuda())).runEach(lengths) == expected);
  CHECK(PretendedDevice::counts.recordedLoops < 16);
}

TEST_CASE_METHOD(Refusing, "work whose recording is invalidated runs, and is recorded later") {
  const std::vector<int64_t> lengths(12, 3);
  const auto expected = VectorSession(compileOrSkip(kLoop, {})).runEach(lengths);
  const PlanBytes plan = compileOrSkip(kLoop, forCuda());
  PretendedDevice::refusals.recordings = GENERATE(1, 2, 5);
  VectorSession session(plan);
  CHECK(session.runEach(lengths) == expected);
  PretendedDevice::counts = {};
  CHECK(session.run(3) == expected.front());
  CHECK(PretendedDevice::counts.replays == 1);
  CHECK(PretendedDevice::counts.waits == 1);
}

TEST_CASE("the device is the thread's only inside the session's calls") {
  const PlanBytes plan = compileOrSkip(kLoop, forCuda());
  {
    VectorSession session(plan);
    CHECK(PretendedDevice::entries == 0);
    CHECK_THROWS(session->prepare());
    CHECK(PretendedDevice::entries == 0);
    session.run(3);
    CHECK(PretendedDevice::entries == 0);
  }
  CHECK(PretendedDevice::entries == 0);
}

TEST_CASE("state stays on the device, and can be saved, restored and reset") {
  compiler::CompileOptions options = forCuda();
  options.signature.state = {{"present", "past"}};
  const PlanBytes bytes = compileOrSkip(R"(
    g (float[N] x, float[P] past) => (float[1] y, float[] present) {
      present = Concat <axis = 0> (past, x)
      y = ReduceSum(present)
    })",
                                        options);
  const auto plan = std::make_shared<const runtime::Plan>(bytes.bytes());
  runtime::Session session(plan, {.openDevice = PretendedDevice::open});
  runtime::State state(*plan, session);
  const std::vector<float> ones(100, 1);
  const int64_t length = std::ssize(ones);
  const rlx_tensor input{RLX_FLOAT32, 1, &length, ones.data()};
  session.setInput(0, &input);
  const auto step = [&] {
    PretendedDevice::counts = {};
    state.provide();
    session.run();
    state.keepOutputs();
    return *static_cast<const float*>(session.output(0).data);
  };
  for (int run = 1; run <= 9; ++run) {
    CHECK(step() == 100.0F * static_cast<float>(run));
    CHECK(PretendedDevice::counts.copiedBytes == (length + 1) * sizeof(float));
  }
  const std::vector<std::byte> saved = state.save();
  state.reset();
  CHECK(step() == 100);
  state.restore(saved);
  CHECK(state.save() == saved);
  CHECK(step() == 1000);
}

TEST_CASE("a long wait asks seldom, and can be cancelled") {
  using Clock = std::chrono::steady_clock;
  runtime::Supervisor supervisor;
  const Clock::time_point start = Clock::now();
  int64_t lateQuestions = 0;
  runtime::waitUntil(
      [&] {
        const auto waited = Clock::now() - start;
        if (waited > std::chrono::milliseconds(100)) ++lateQuestions;
        return waited > std::chrono::milliseconds(200);
      },
      supervisor);
  CHECK(lateQuestions < 1000);
  supervisor.cancel();
  CHECK_THROWS(runtime::waitUntil([] { return false; }, supervisor));
}

}  // namespace
}  // namespace rlx::testing
