#include "rlx/host.h"

#include <array>
#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "rlx/rlx.hpp"
#include "tests/support/compiled_text.h"

namespace rlx {
namespace {

using Catch::Matchers::ContainsSubstring;
using Pair = std::array<float, 2>;
constexpr std::array<int64_t, 1> kPairShape = {2};
constexpr double kPatience = 60;

constexpr std::string_view kTotals =
    R"(totals (float[2] start) => (float[2] total) <bool go = {1}> {
  total = Loop <body = step (int64 trip, bool going, float[2] sum) => (bool again, float[2] next) {
    chunk, is_present = ai.rlx.Infeed <name = "in", shape = [2], capacity = 2> ()
    next = Add(sum, chunk)
    seen, goes_on = ai.rlx.Hook <name = "sum"> (next)
    sent = ai.rlx.Outfeed <name = "out"> (next)
    again = And(is_present, goes_on)
  }> ("", go, start)
})";

Plan load(const testing::PlanBytes& bytes) {
  return Plan::fromMemory(bytes.memory.get(), bytes.size);
}

float firstOf(const rlx_tensor& tensor) {
  return *static_cast<const float*>(tensor.data);
}

struct Totals {
  Totals() { session.setInput("start", start.data(), kPairShape); }

  rlx_status push(float value, double timeout = kPatience) {
    const Pair chunk = {value, 0};
    const rlx_tensor tensor{RLX_FLOAT32, 1, kPairShape.data(), chunk.data()};
    return rlx_session_push(session.get(), "in", &tensor, timeout);
  }

  testing::PlanBytes bytes{kTotals};
  Session session{load(bytes)};
  Pair start{};
};

TEST_CASE("A running loop takes and gives chunks until the stream ends") {
  Totals totals;
  for (int run = 0; run < 2; ++run) {
    std::vector<float> popped;
    rlx_status last = RLX_OK;
    {
      const std::jthread producer([&] {
        for (int value = 1; value <= 100; ++value) totals.push(float(value));
        rlx_session_close(totals.session.get(), "in");
      });
      const std::jthread consumer([&] {
        rlx_tensor chunk;
        while ((last = rlx_session_pop(totals.session.get(), "out", &chunk, kPatience)) == RLX_OK) {
          popped.push_back(firstOf(chunk));
        }
      });
      totals.session.run();
    }
    CHECK(last == RLX_END_OF_STREAM);
    REQUIRE(popped.size() == 101);
    CHECK(popped[9] == 55);
    CHECK(firstOf(totals.session.output("total")) == 5050);
  }
}

TEST_CASE("A full queue holds its producer back, and cancelling ends a wait") {
  Totals totals;
  CHECK(totals.push(1) == RLX_OK);
  CHECK(totals.push(2) == RLX_OK);
  CHECK(totals.push(3, 0) == RLX_TIMED_OUT);
  std::vector<rlx_status> statuses;
  {
    const std::jthread consumer([&] {
      rlx_tensor chunk;
      for (int index = 0; index < 3; ++index) {
        if (index == 2) totals.session.cancel();
        statuses.push_back(rlx_session_pop(totals.session.get(), "out", &chunk, kPatience));
      }
    });
    CHECK(rlx_session_run(totals.session.get()) == RLX_CANCELLED);
  }
  CHECK(statuses == std::vector{RLX_OK, RLX_OK, RLX_CANCELLED});
  CHECK(totals.push(4) == RLX_CANCELLED);

  const rlx_tensor scalar{RLX_FLOAT32, 0, nullptr, totals.start.data()};
  CHECK(rlx_session_push(totals.session.get(), "in", &scalar, 0) == RLX_INVALID_ARGUMENT);
  CHECK_THAT(rlx_last_error(), ContainsSubstring("takes float32[2]"));
}

TEST_CASE("A hook can stop a loop") {
  Totals totals;
  totals.push(1);
  totals.push(2);
  const auto stopAtOnce = [](void*, const char*, const rlx_tensor*) { return 1; };
  CHECK(rlx_session_set_hook(totals.session.get(), "other", stopAtOnce, nullptr) ==
        RLX_INVALID_ARGUMENT);
  REQUIRE(rlx_session_set_hook(totals.session.get(), "sum", stopAtOnce, nullptr) == RLX_OK);
  totals.session.run();
  CHECK(firstOf(totals.session.output("total")) == 1);
}

TEST_CASE("Hooks run in program order, though nothing uses them, in functions and branches too") {
  const testing::PlanBytes bytes(
      R"(<ir_version: 10, opset_import: ["" : 21, "ai.rlx" : 1, "my" : 1]>
  g (float x, bool c) => (float y) {
    a = ai.rlx.Hook <name = "a"> (x)
    y = Neg(x)
    b = my.Show(y)
    z = If(c) <then_branch = t () => (float p) { unused = ai.rlx.Hook <name = "c"> (y)  p = Abs(y) },
               else_branch = e () => (float q) { q = Abs(y) }>
    again = ai.rlx.Hook <name = "a"> (x)
  }
  <domain: "my", opset_import: ["" : 21, "ai.rlx" : 1]>
  Show (v) => (w) { seen = ai.rlx.Hook <name = "b"> (v)  w = Identity(v) })");
  Session session(load(bytes));
  const float x = 2;
  const bool c = true;
  session.setInput("x", &x, std::vector<int64_t>());
  session.setInput("c", &c, std::vector<int64_t>());
  std::string log;
  const auto record = [](void* user, const char* name, const rlx_tensor* tensor) {
    *static_cast<std::string*>(user) += name + std::to_string(int(firstOf(*tensor))) + " ";
    return 0;
  };
  REQUIRE(rlx_session_set_hook(session.get(), nullptr, record, &log) == RLX_OK);
  session.run();
  CHECK(log == "a2 b-2 c-2 a2 ");
}

TEST_CASE("State starts as zeros, survives a failed run, and is saved for its own plan") {
  const auto compile = [](std::string_view operation) {
    compiler::CompileOptions options;
    options.signature.state = {{"next", "sum"}};
    compiler::Graph graph = compiler::importText(
        "g (float[N] sum, float[N] x, int64 at) => (float[N] next, float y) { next = " +
            std::string(operation) + "(sum, x)  y = Gather(next, at) }",
        options.signature);
    return testing::PlanBytes(
        compiler::planOf(compiler::runPasses(std::move(graph), options), options));
  };
  const testing::PlanBytes bytes = compile("Add");
  Session session(load(bytes));
  CHECK(session.plan().info().input_count == 2);
  CHECK(session.plan().info().output_count == 1);
  const Pair x = {1, 10};
  int64_t at = 1;
  session.setInput("x", x.data(), kPairShape);
  session.setInput("at", &at, std::vector<int64_t>());
  const auto step = [&] {
    session.run();
    return firstOf(session.output("y"));
  };
  CHECK(step() == 10);
  std::vector<std::byte> saved = session.saveState();
  at = 2;
  CHECK_THROWS_WITH(step(), ContainsSubstring("out of range"));
  at = 1;
  CHECK(step() == 20);
  CHECK(step() == 30);
  session.restoreState(saved.data(), saved.size());
  CHECK(step() == 20);
  session.resetState();
  CHECK(step() == 10);

  const testing::PlanBytes other = compile("Sub");
  CHECK_THROWS_WITH(Session(load(other)).restoreState(saved.data(), saved.size()),
                    ContainsSubstring("another plan"));
  for (size_t size = 0; size < saved.size(); ++size)
    CHECK_THROWS(session.restoreState(saved.data(), size));
  saved[saved.size() - 9] ^= std::byte{1};
  CHECK_THROWS_WITH(session.restoreState(saved.data(), saved.size()), ContainsSubstring("damaged"));
  CHECK(step() == 20);
}

}  // namespace
}  // namespace rlx
