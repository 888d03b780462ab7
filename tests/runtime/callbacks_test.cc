// What rlx.hpp adds to the C API: C++ functions as hooks and custom calls, and their exceptions.
#include <array>
#include <stdexcept>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "rlx/rlx.hpp"
#include "tests/support/compiled_text.h"

namespace rlx {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr std::string_view kModel = R"(g (float x) => (float y, bool goes_on) {
  called = ai.rlx.CustomCall <name = "f", config = "text"> (x)
  seen, first_goes_on = ai.rlx.Hook <name = "first"> (called)
  y, goes_on = ai.rlx.Hook <name = "second"> (seen)
})";

void negate(const Call& call) {
  *call.result(0).as<float>() = -*call.input(0).as<float>();
}

struct Model {
  explicit Model(std::function<void(const Call&)> function)
      : session(Plan::fromMemory(bytes.memory.get(), bytes.size),
                {.customCalls = {{"f", std::move(function)}}}) {
    session.setInput("x", &x, {});
  }

  float x = 3;
  testing::PlanBytes bytes{kModel};
  Session session;
};

TEST_CASE("C++ functions outlive the options, and follow a session that is moved") {
  std::string config;
  Model model([&](const Call& call) {
    config = call.config();
    negate(call);
  });
  std::string seen;
  model.session.setHook("second", [&](std::string_view name, const TensorView& /*tensor*/) {
    seen = name;
    return HookResult::Stop;
  });

  Session moved = std::move(model.session);
  moved.run();
  CHECK(config == "text");
  CHECK(seen == "second");
  CHECK(*moved.output("y").as<float>() == -3);
  CHECK_FALSE(*moved.output("goes_on").as<bool>());

  moved.setHook("second", nullptr);
  moved.run();
  CHECK(*moved.output("goes_on").as<bool>());
}

TEST_CASE("A custom call's exception comes out of run, and the next run is whole") {
  Model model([](const Call& call) {
    if (*call.input(0).as<float>() > 0) throw std::domain_error("positive");
    negate(call);
  });
  CHECK_THROWS_AS(model.session.run(), std::domain_error);
  model.x = -2;
  model.session.run();
  CHECK(*model.session.output("y").as<float>() == 2);
}

TEST_CASE("After a hook has thrown, the run calls no other") {
  Model model(negate);
  int laterCalls = 0;
  model.session.setHook("first", [](std::string_view, const TensorView& tensor) {
    return *tensor.as<int>() > 0 ? HookResult::Stop : HookResult::GoOn;
  });
  model.session.setHook("second", [&](std::string_view, const TensorView&) {
    ++laterCalls;
    return HookResult::GoOn;
  });
  CHECK_THROWS_WITH(model.session.run(), ContainsSubstring("float32, not int32"));
  CHECK(laterCalls == 0);

  model.session.setHook("first", nullptr);
  model.session.run();
  CHECK(laterCalls == 1);
}

TEST_CASE("Misuse of C++ functions is an error") {
  CHECK_THROWS_WITH(Model(nullptr), ContainsSubstring("has no function"));
  Model model([](const Call& call) { call.input(1); });
  CHECK_THROWS_WITH(model.session.run(), ContainsSubstring("it has 1"));
  CHECK_THROWS_WITH(model.session.setHook("third", nullptr), ContainsSubstring("no Hook named"));
}

TEST_CASE("A stream that stays empty or full times out") {
  const testing::PlanBytes bytes(R"(g () => (float[2] y) {
    chunk, is_present = ai.rlx.Infeed <name = "in", shape = [2], capacity = 1> ()
    y = ai.rlx.Outfeed <name = "out"> (chunk)
  })");
  Session session(Plan::fromMemory(bytes.memory.get(), bytes.size));
  const std::array<float, 2> chunk = {1, 2};
  CHECK_THROWS_AS(session.pop("out", 0), Error);
  CHECK(session.push("in", chunk.data(), {2}));
  CHECK_THROWS_AS(session.push("in", chunk.data(), {2}, 0), Error);

  session.run();
  CHECK(session.pop("out").value_or(TensorView{}).as<float>()[1] == 2);
  CHECK_FALSE(session.pop("out").has_value());
}

}  // namespace
}  // namespace rlx
