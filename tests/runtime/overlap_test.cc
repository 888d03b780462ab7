// Inputs and outputs that share memory with each other, or with the session.
#include <array>
#include <stdexcept>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "rlx/rlx.hpp"
#include "tests/support/kernel_harness.h"
#include "tests/support/pretended_session.h"

namespace rlx {
namespace {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;

/// No element of `next` can be written before all of `h` has been read.
constexpr std::string_view kStep = R"(g (float[N] h) => (float[N] next, float[N] negated)
    <int64 axis = {0}> {
  sums = CumSum <reverse = 1> (h, axis)
  seen, goes_on = ai.rlx.Hook <name = "sums"> (sums)
  next = Add(seen, h)
  negated = Neg(h)
})";

constexpr std::string_view kCache = R"(g (float[N] h) => (float[?] next) <int64 axis = {0}> {
  sums = CumSum <reverse = 1> (h, axis)
  least = Min(sums, h)
  next = Concat <axis = 0> (least, h)
})";

constexpr std::string_view kStack = R"(g (float[N] h) => (float[?] next)
    <int64 last = {2}, bool go = {1}> {
  next = Loop("", go) <body = b (int64 i, bool c) => (bool again, float row) {
    again = Less(i, last)  at = Sub(last, i)  element = Gather(h, at)  row = Add(element, element)
  }>
})";

struct Model {
  explicit Model(std::string_view text, const SessionOptions& options = {})
      : bytes(text), session(Plan::fromMemory(bytes.memory.get(), bytes.size), options) {}

  void give(const Floats& h) { session.setInput("h", h.data(), std::array{std::ssize(h)}); }
  Floats result(const char* name = "next") const {
    const Output output = session.output(name);
    return {output.as<float>(), output.as<float>() + output.size()};
  }

  testing::PlanBytes bytes;
  Session session;
};

/// What the steps give where the caller copies each result.
Floats afterSteps(std::string_view text, Floats h, int steps) {
  Model model(text);
  for (int step = 0; step < steps; ++step) {
    model.give(h);
    model.session.run();
    h = model.result();
  }
  return h;
}

HookResult refuse(std::string_view /*name*/, const TensorView& /*tensor*/) {
  throw std::domain_error("refused");
}

const Floats kStart = {1, -2, 3};

TEST_CASE("An output may be the next input") {
  const std::string_view text = GENERATE(kStep, kCache, kStack);
  const bool prepares = GENERATE(false, true);
  const testing::Guarded<std::byte> arena(8 << 20);
  const bool hasCallersArena = GENERATE(false, true);
  Model model(text, {.arena = hasCallersArena ? arena.data() : nullptr, .arenaSize = 8 << 20});
  model.give(kStart);
  constexpr int kSteps = 16;
  for (int step = 0; step < kSteps; ++step) {
    if (prepares) model.session.prepare();
    model.session.run();
    model.session.setInput("h", model.session.output("next"));
  }
  CHECK(model.result() == afterSteps(text, kStart, kSteps));
}

TEST_CASE("An input that was set to an output once follows it, and outlasts a failed run") {
  Model model(kStep);
  model.give(kStart);
  model.session.run();
  const Output first = model.session.output("next");
  model.session.setInput("h", first);
  model.session.run();
  const int64_t growths = model.session.stats().arena_growths;

  model.session.setHook("sums", refuse);
  CHECK_THROWS_AS(model.session.run(), std::domain_error);
  model.session.setHook("sums", nullptr);
  if (GENERATE(false, true)) model.session.setInput("h", first);
  model.session.run();
  model.session.run();
  CHECK(model.result() == afterSteps(kStep, kStart, 4));
  CHECK(model.session.stats().arena_growths == growths);
}

TEST_CASE("An input in an output that is gone is refused") {
  Model model(kStep);
  model.give(kStart);
  model.session.run();
  const Output gone = model.session.output("next");
  model.session.setHook("sums", refuse);
  CHECK_THROWS(model.session.run());
  model.session.setHook("sums", nullptr);
  model.session.setInput("h", gone);
  CHECK_THROWS_WITH(model.session.run(), ContainsSubstring("no output of the last run"));
}

TEST_CASE("An output may be written over an input, by a run that succeeds") {
  const int shift = GENERATE(0, 1);
  Model model(kStep);
  Floats memory = {1, -2, 3, 0};
  model.session.setInput("h", memory.data(), {3});
  model.session.setOutput("next", memory.data() + shift, 3 * sizeof(float));
  model.session.setHook("sums", refuse);
  CHECK_THROWS(model.session.run());
  CHECK(memory == Floats{1, -2, 3, 0});

  model.session.setHook("sums", nullptr);
  model.session.run();
  CHECK(model.session.output("next").data == memory.data() + shift);
  CHECK(model.result() == afterSteps(kStep, kStart, 1));
  CHECK(model.result("negated") == Floats{-1, 2, -3});
}

TEST_CASE("An input may move onto an output's memory between runs") {
  Model model(kStep);
  Floats memory(3);
  model.give(kStart);
  model.session.setOutput("next", memory.data(), 3 * sizeof(float));
  model.session.run();
  model.give(memory);
  model.session.run();
  CHECK(memory == afterSteps(kStep, kStart, 2));
}

TEST_CASE("An output may not be written over another, or into the arena") {
  Model model(kStep);
  model.give(kStart);
  model.session.run();
  model.session.setOutput("next", const_cast<void*>(model.session.output("negated").data), 12);
  CHECK_THROWS_WITH(model.session.run(), ContainsSubstring("overlaps the session's arena"));
  Floats memory(5);
  model.session.setOutput("next", memory.data(), 12);
  model.session.setOutput("negated", memory.data() + 2, 12);
  CHECK_THROWS_WITH(model.session.run(), ContainsSubstring("overlaps that of output"));
}

TEST_CASE("On a device too, an output may be the next input") {
  const testing::PlanBytes bytes = testing::compileOrSkip(kCache, testing::forCuda());
  const bool staysOnDevice = GENERATE(false, true);
  runtime::Session session(
      std::make_shared<const runtime::Plan>(bytes.bytes()),
      {.leavesOutputsOnDevice = staysOnDevice, .openDevice = testing::PretendedDevice::open});
  const int64_t length = 3;
  rlx_tensor h{RLX_FLOAT32, 1, &length, kStart.data()};
  Floats last(length << 4);
  for (int step = 1; step <= 4; ++step) {
    session.setInput(0, &h);
    if (step == 4) session.setOutput(0, std::as_writable_bytes(std::span(last)));
    session.run();
    h = session.output(0);
  }
  CHECK(last == afterSteps(kCache, kStart, 4));
}

}  // namespace
}  // namespace rlx
