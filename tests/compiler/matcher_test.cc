#include "compiler/passes/patterns/matcher.h"

#include <catch2/catch_test_macros.hpp>

#include "compiler/onnx/import.h"

namespace rlx::compiler::match {
namespace {

struct Example {
  explicit Example(const std::string& nodes)
      : graph(importText("g (float[4] a, float[4] b) => (float[4] y) <float two = {2}> {" + nodes +
                         "}")) {}

  Graph graph;
  Value a = graph.body().parameters[0];
  Value b = graph.body().parameters[1];
  Value y = graph.body().results[0];
};

TEST_CASE("Only commutative functions match in either order") {
  const Variable x;
  const Number number;
  CHECK_FALSE(matches(Example("y = Div(two, a)").y, x / number));
  const Example sum("y = Add(two, a)");
  REQUIRE(matches(sum.y, x + number));
  CHECK(*x == sum.a);
  CHECK(*number == 2);
}

TEST_CASE("A variable that stands twice is one value, and a late mismatch undoes an early order") {
  const Example example("product = Mul(a, b)  gate = Sigmoid(b)  y = Add(product, gate)");
  const Variable x;
  const Variable other;
  CHECK_FALSE(matches(example.y, x * x + anything()));
  REQUIRE(matches(example.y, x * other + sigmoid(x)));
  CHECK(*x == example.b);
  CHECK(*other == example.a);
}

TEST_CASE("A condition chooses among the ways of matching") {
  const Example example("y = Mul(a, b)");
  const Variable x;
  CHECK_FALSE(matches(example.y, x * anything(), [] { return false; }));
  CHECK(matches(example.y, x * anything(), [&] { return *x == example.b; }));
}

TEST_CASE("A value with two users is not used once") {
  const Example example("gate = Sigmoid(a)  product = Mul(gate, b)  y = Add(product, gate)");
  const Uses uses(example.graph);
  CHECK(matches(example.y, usedOnce(uses, anything() * anything()) + sigmoid(anything())));
  CHECK_FALSE(matches(example.y, anything() + usedOnce(uses, sigmoid(anything()))));
}

}  // namespace
}  // namespace rlx::compiler::match
