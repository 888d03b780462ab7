// Calls on a session that is running, and what a failed run or a fork leaves of one.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "rlx/rlx.hpp"
#include "tests/support/compiled_text.h"

namespace rlx {
namespace {

using Catch::Matchers::ContainsSubstring;

testing::PlanBytes accumulator() {
  const compiler::CompileOptions options{
      .signature = {.state = {{.output = "next", .input = "sum"}}}};
  return testing::PlanBytes(compiler::planOf(testing::optimize(R"(
    g (float x, float sum) => (float y, float next) {
      next = Add(sum, x)
      y, goes_on = ai.rlx.Hook <name = "sum"> (next)
    })",
                                                               options),
                                             options));
}

struct Counter {
  Counter() { session.setInput("x", &one, {}); }
  float count() {
    session.run();
    return *session.output("y").as<float>();
  }
  void duringRuns(const std::function<void()>& action) {
    session.setHook("sum", [action](std::string_view, const TensorView&) {
      action();
      return HookResult::GoOn;
    });
  }

  float one = 1;
  testing::PlanBytes bytes = accumulator();
  Session session{Plan::fromMemory(bytes.memory.get(), bytes.size)};
};

TEST_CASE("A running session refuses another thread's calls") {
  Counter counter;
  const std::vector<std::byte> saved = counter.session.saveState();
  rlx_session* session = counter.session.get();
  std::vector<rlx_status> statuses;
  std::string message;
  counter.duringRuns([&] {
    std::thread([&] {
      rlx_tensor tensor = {};
      size_t size = 0;
      auto stats = RLX_INIT(rlx_session_stats);
      statuses = {rlx_session_set_hook(session, nullptr, nullptr, nullptr),
                  rlx_session_run(session),
                  rlx_session_enqueue(session),
                  rlx_session_wait(session),
                  rlx_session_prepare(session),
                  rlx_session_set_input(session, 0, nullptr),
                  rlx_session_set_output(session, 0, nullptr, 0),
                  rlx_session_output(session, 0, &tensor),
                  rlx_session_describe(session, &stats),
                  rlx_session_save_state(session, nullptr, 0, &size),
                  rlx_session_restore_state(session, saved.data(), saved.size())};
      message = rlx_last_error();
    }).join();
  });
  CHECK(counter.count() == 1);
  CHECK(statuses == std::vector(11, RLX_INVALID_ARGUMENT));
  CHECK_THAT(message, ContainsSubstring("busy"));
  CHECK(counter.count() == 2);
}

TEST_CASE("A callback may save the state but not run, and its reset takes effect afterwards") {
  Counter counter;
  counter.count();
  std::vector<std::byte> saved;
  counter.duringRuns([&] {
    saved = counter.session.saveState();
    CHECK_THROWS_WITH(counter.session.run(), ContainsSubstring("busy"));
    counter.session.resetState();
  });
  CHECK(counter.count() == 2);
  counter.session.setHook("sum", nullptr);
  CHECK(counter.count() == 1);
  counter.count();
  counter.session.restoreState(saved);
  CHECK(counter.count() == 2);
}

TEST_CASE("A hook that throws, or cancels, leaves the state as it was") {
  Counter counter;
  counter.count();
  counter.duringRuns([] { throw std::domain_error("no"); });
  CHECK_THROWS_AS(counter.count(), std::domain_error);
  counter.duringRuns([&] { counter.session.cancel(); });
  CHECK_THROWS_WITH(counter.count(), ContainsSubstring("cancelled"));
  counter.session.setHook("sum", nullptr);
  CHECK(counter.count() == 2);
}

TEST_CASE("State that is saved or reset between the halves of a run comes after that run") {
  Counter counter;
  counter.session.enqueue();
  const std::vector<std::byte> saved = counter.session.saveState();
  counter.session.enqueue();
  counter.session.resetState();
  counter.session.wait();
  CHECK(counter.count() == 1);
  counter.session.enqueue();
  counter.session.restoreState(saved);
  counter.session.wait();
  CHECK(counter.count() == 2);
}

TEST_CASE("A failed run's chunks are not taken for the next run's") {
  const testing::PlanBytes bytes(R"(g (float x) => (float y) {
    sent = ai.rlx.Outfeed <name = "out"> (x)
    y, goes_on = ai.rlx.Hook <name = "after"> (sent)
  })");
  Session session(Plan::fromMemory(bytes.memory.get(), bytes.size));
  float x = 1;
  session.setInput("x", &x, {});
  session.setHook("after", [&](std::string_view, const TensorView&) {
    return x == 1 ? throw std::domain_error("no") : HookResult::GoOn;
  });
  CHECK_THROWS(session.run());
  x = 2;
  session.run();
  CHECK(*session.pop("out", 0).value_or(TensorView{}).as<float>() == 1);
  CHECK_THROWS_WITH(session.pop("out", 0), ContainsSubstring("has failed"));
  CHECK(*session.pop("out", 0).value_or(TensorView{}).as<float>() == 2);
  CHECK_FALSE(session.pop("out", 0).has_value());
}

double draw(Session& session) {
  session.run();
  return *session.output(0).as<double>();
}

/// The child also destroys the session, whose threads it doesn't have.
double drawInChild(std::optional<Session>& session) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  double drawn = 0;
  const pid_t child = fork();
  if (child == 0) {
    if (session) drawn = draw(*session);
    session.reset();
    _exit(write(ends[1], &drawn, sizeof drawn) == sizeof drawn ? 0 : 1);
  }
  close(ends[1]);
  CHECK(read(ends[0], &drawn, sizeof drawn) == sizeof drawn);
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return drawn;
}

TEST_CASE("Sessions and forked children draw the same numbers only where they are given a seed") {
  const testing::PlanBytes bytes(
      "g () => (y) { y = RandomUniform <shape = [100000], dtype = 11> () }");
  const Plan plan = Plan::fromMemory(bytes.memory.get(), bytes.size);
  for (const std::optional<uint64_t> seed : {std::optional<uint64_t>(), {0}, {7}}) {
    std::optional<Session> session(std::in_place, plan, SessionOptions{.threads = 2, .seed = seed});
    Session other(plan, {.seed = seed});
    CHECK((draw(*session) == draw(other)) == seed.has_value());
    const double inChild = drawInChild(session);
    CHECK((drawInChild(session) == inChild) == seed.has_value());
    CHECK((draw(*session) == inChild) == seed.has_value());
  }
}

}  // namespace
}  // namespace rlx
