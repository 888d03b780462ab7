#include <array>
#include <atomic>
#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "rlx/rlx.hpp"
#include "tests/support/compiled_text.h"
#include "tests/support/kernel_harness.h"

namespace rlx {
namespace {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;
using testing::Guarded;

constexpr std::string_view kSquarePlusSum = R"(g (float[N] x) => (float[N] y) {
  square = Mul(x, x)  sum = ReduceSum(x)  y = Add(square, sum)
})";

constexpr std::string_view kCountdown = R"(g (float x) => (float y, float[?] rows)
    <float one = {1}, float zero = {0}, bool go = {1}> {
  y, rows = Loop("", go, x) <body = b (int64 i, bool c, float h) => (bool again, float next, float row) {
    next = Sub(h, one)  again = Greater(next, zero)  row = Identity(h)
  }>
})";

constexpr std::string_view kEndless = R"(g (bool go) => (bool y) {
  y = Loop("", go, go) <body = b (int64 i, bool c, bool h) => (bool again, bool next) {
    again = Identity(c)  next = Not(h)
  }>
})";

struct Fixture {
  explicit Fixture(std::string_view model, const SessionOptions& options = {})
      : bytes(model), session(Plan::fromMemory(bytes.memory.get(), bytes.size), options) {}

  testing::PlanBytes bytes;
  Session session;
};

void give(Session& session, const Floats& x) {
  session.setInput("x", x.data(), std::array{std::ssize(x)});
}

template <typename T>
void giveScalar(Session& session, const T& value) {
  session.setInput(size_t{0}, &value, std::vector<int64_t>());
}

Floats floatsOf(const Output& output) {
  return {output.as<float>(), output.as<float>() + output.size()};
}

TEST_CASE("One session serves changing shapes and pointers") {
  Fixture f(kSquarePlusSum);
  for (const auto& [x, y] : std::vector<std::pair<Floats, Floats>>{
           {{1, 2}, {4, 7}}, {{3, 0}, {12, 3}}, {{}, {}}, {{1, 1, 2}, {5, 5, 8}}}) {
    give(f.session, x);
    f.session.run();
    CHECK(floatsOf(f.session.output("y")) == y);
  }
}

TEST_CASE("An output is written where the caller wants it, if it fits") {
  Fixture f(kSquarePlusSum);
  Floats x = {1, 2};
  give(f.session, x);
  const Guarded<float> y(2);
  f.session.setOutput("y", y.data(), sizeof(float));
  CHECK_THROWS_WITH(f.session.run(), ContainsSubstring("needs 8 bytes"));
  f.session.setOutput("y", y.data(), 2 * sizeof(float));
  f.session.run();
  CHECK(f.session.output("y").data == y.data());
  CHECK(y.values() == Floats{4, 7});
  CHECK(x == Floats{1, 2});
}

TEST_CASE("Preparing gives the outputs' shapes") {
  Fixture f(kSquarePlusSum);
  CHECK_THROWS_WITH(f.session.prepare(), ContainsSubstring("\"x\" is missing"));
  const Floats x(5);
  give(f.session, x);
  f.session.prepare();
  CHECK(f.session.output("y").shape[0] == 5);
}

TEST_CASE("A caller's arena is used as it is, and never grows") {
  const Floats x(1000, 1);
  Fixture measured(kSquarePlusSum, {.threads = 1});
  give(measured.session, x);
  measured.session.run();
  const int64_t needed =
      measured.session.stats().arena_bytes + measured.session.stats().scratch_bytes;

  const Guarded<std::byte> arena(needed);
  Fixture f(kSquarePlusSum, {.threads = 1, .arena = arena.data(), .arenaSize = size_t(needed)});
  const Floats larger(100000);
  give(f.session, larger);
  CHECK_THROWS_WITH(f.session.run(), ContainsSubstring("needs an arena of"));
  give(f.session, x);
  f.session.run();
  CHECK(floatsOf(f.session.output("y")) == Floats(1000, 1001));
  CHECK(f.session.stats().arena_growths == 0);
}

TEST_CASE("A stack of unknown length grows, and keeps its room") {
  Fixture f(kCountdown);
  float start = 1000;
  giveScalar(f.session, start);
  f.session.run();
  const int64_t arenaBytes = f.session.stats().arena_bytes;
  CHECK(f.session.output("rows").size() == 1000);
  start = 3;
  f.session.run();
  CHECK(floatsOf(f.session.output("rows")) == Floats{3, 2, 1});
  start = 1000;
  f.session.run();
  CHECK(f.session.stats().arena_bytes == arenaBytes);
}

TEST_CASE("An endless loop is stopped by a deadline or from another thread") {
  Fixture f(kEndless);
  bool go = true;
  giveScalar(f.session, go);
  f.session.setTimeout(0.01);
  CHECK(rlx_session_run(f.session.get()) == RLX_TIMED_OUT);
  f.session.setTimeout(0);
  const std::jthread canceller([&] { f.session.cancel(); });
  CHECK(rlx_session_run(f.session.get()) == RLX_CANCELLED);
  go = false;
  CHECK(rlx_session_run(f.session.get()) == RLX_OK);
}

TEST_CASE("Sessions share a plan and a pool across threads") {
  const testing::PlanBytes bytes(kSquarePlusSum);
  const Plan plan = Plan::fromMemory(bytes.memory.get(), bytes.size);
  const Pool pool(3);
  std::atomic<int> rightAnswers = 0;
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&, value = float(thread)] {
      Session session(plan, {.pool = &pool});
      const Floats x(200000, value);
      const Floats y(x.size(), value * value + value * 200000);
      give(session, x);
      for (int run = 0; run < 10; ++run) {
        session.run();
        rightAnswers += floatsOf(session.output("y")) == y ? 1 : 0;
      }
    });
  }
  threads.clear();
  CHECK(rightAnswers == 40);
}

TEST_CASE("A plan with any byte changed, or cut anywhere, is refused") {
  const testing::PlanBytes bytes(
      "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }");
  const auto isAccepted = [&](size_t size, bool withWeights) {
    rlx_plan* plan = nullptr;
    const bool accepted = rlx_plan_from_memory(bytes.memory.get(), size, &plan) == RLX_OK &&
                          (!withWeights || rlx_plan_verify_weights(plan) == RLX_OK);
    rlx_plan_destroy(plan);
    return accepted;
  };
  REQUIRE(isAccepted(bytes.size, true));
  const size_t weightsStart = bytes.size - sizeof(uint64_t) -
                              Plan::fromMemory(bytes.memory.get(), bytes.size).info().weight_bytes;
  for (size_t position = 0; position < bytes.size; ++position) {
    INFO("byte " << position);
    REQUIRE_FALSE(isAccepted(position, false));
    for (const auto flipped : {std::byte{0x01}, std::byte{0x80}, std::byte{0xFF}}) {
      bytes.bytes()[position] ^= flipped;
      REQUIRE_FALSE(isAccepted(bytes.size, position >= weightsStart));
      bytes.bytes()[position] ^= flipped;
    }
  }
}

}  // namespace
}  // namespace rlx
