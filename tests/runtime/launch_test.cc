// A model's own kernels, with C++ standing in for their code on the pretended device.
#include <bit>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/pretended_session.h"

namespace rlx::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;
using Grid = runtime::DeviceKernel::Grid;
using Words = std::vector<uint64_t>;

/// y += a x, for the first n elements that the grid reaches, in blocks of 4.
constexpr std::string_view kAxpy = R"(entry = "axpy", block = [4],
    arguments = ["float32", "input", "update", "int32", "null"],
    image = ".version 8.0 .entry axpy(.param .f32 a, .param .u64 x, .param .u64 y, .param .u32 n,
                                      .param .u64 scratch) {}")";

template <typename T>
T* pointerIn(uint64_t word) {
  CHECK(word % 16 == 0);
  return std::bit_cast<T*>(word);
}

void axpy(const Grid& grid, const Words& words) {
  const auto a = std::bit_cast<float>(static_cast<uint32_t>(words[0]));
  const auto* x = pointerIn<const float>(words[1]);
  auto* y = pointerIn<float>(words[2]);
  CHECK((grid[0] > 0 && grid[1] == 1 && grid[2] == 1 && words[4] == 0));
  const uint64_t count = std::min(words[3], uint64_t{4} * grid[0]);
  for (uint64_t index = 0; index < count; ++index) y[index] += a * x[index];
}

/// `nodes` make y of x. They may use the constants, and AXPY for that kernel's attributes.
PlanBytes planOf(std::string nodes) {
  PretendedDevice::kernels["axpy"] = {{4, 8, 8, 4, 8}, axpy};
  PretendedDevice::counts = {};
  for (size_t at = 0; (at = nodes.find("AXPY")) != std::string::npos;) nodes.replace(at, 4, kAxpy);
  return compileOrSkip(R"(g (float[N] x) => (float[] y)
      <float a = {10}, int64[1] one = {1}, int64[1] three = {3}, int64[1] four = {4},
       int64[1] huge = {3000000000}, int64[2] rows = {-1, 3}, int64 trips = {5}, bool go = {1}> {
    n = Shape(x)
    padded = Add(n, three)
    grid = Div(padded, four)
  )" + nodes + "}",
                       forCuda());
}

TEST_CASE("a kernel's grid and scalars follow the shapes, and its launch is replayed") {
  const PlanBytes plan = planOf("y = ai.rlx.Launch <AXPY> (grid, a, x, x, n)");
  VectorSession session(plan);
  for (int round = 0; round < 3; ++round) {
    CHECK(session.run(6) == Floats{-22, -11, 0, 11, 22, 33});
    CHECK(session.run(1) == Floats{-22});
    CHECK(session.run(0).empty());
  }
  CHECK(PretendedDevice::counts.replays > 0);
}

TEST_CASE("a kernel updates a copy of what is still needed") {
  const PlanBytes plan = planOf(R"(
    start = Neg(x)
    updated = ai.rlx.Launch <AXPY> (grid, a, x, start, n)
    y = Concat <axis = 0> (start, updated))");
  CHECK(VectorSession(plan).run(2) == Floats{2, 1, -18, -9});
}

TEST_CASE("a kernel's pointers are aligned, though its arrays are slices or rows") {
  const PlanBytes slices = planOf(R"(
    tail = Slice(x, one, four)
    updated = ai.rlx.Launch <AXPY> (one, a, tail, tail, three)
    y = Concat <axis = 0> (x, updated))");
  CHECK(VectorSession(slices).run(5) == Floats{-2, -1, 0, 1, 2, -11, 0, 11});

  const PlanBytes rows = planOf(R"(
    matrix = Reshape(x, rows)
    y = Scan <num_scan_inputs = 1, body = step (float[3] row) => (float[3] stacked) {
      stacked = ai.rlx.Launch <AXPY> (one, a, row, row, three)
    }> (matrix))");
  const Floats expected = {-22, -11, 0, 11, 22, 33, 44, 55, 66};
  CHECK(VectorSession(rows).runEach({9, 9, 9}) == std::vector(3, expected));
}

TEST_CASE("a loop around a kernel becomes one node of a recording") {
  const PlanBytes plan = planOf(R"(
    y = Loop <body = step (int64 trip, bool going, float[N] sum) => (bool again, float[N] next) {
      next = ai.rlx.Launch <AXPY> (grid, a, x, sum, n)
      seen, again = ai.rlx.Hook <name = "sum"> (next)
    }> (trips, go, x))");
  VectorSession session(plan);
  CHECK(session.runEach({2, 2}) == std::vector(2, Floats{-102, -51}));
  CHECK(PretendedDevice::counts.recordedLoops > 0);
  PretendedDevice::counts = {};
  CHECK(session.run(2) == Floats{-102, -51});
  CHECK(PretendedDevice::counts.replays == 1);
  CHECK(PretendedDevice::counts.waits == 1);
}

TEST_CASE("a kernel takes numbers that the device computed, and gives outputs of other types") {
  PretendedDevice::kernels["count"] = {{8, 8, 8}, [](const Grid& grid, const Words& words) {
                                         auto* y = pointerIn<int64_t>(words[0]);
                                         const auto step = std::bit_cast<double>(words[2]);
                                         for (uint32_t row = 0; row < grid[1]; ++row) {
                                           y[row] = static_cast<int64_t>(words[1]) +
                                                    static_cast<int64_t>(row * step);
                                         }
                                       }};
  const PlanBytes plan = planOf(R"(
    least = ReduceMin(x)
    first = Cast <to = 7> (least)
    plane = Concat <axis = 0> (one, padded)
    counted = ai.rlx.Launch <entry = "count", block = [1], types = [7], shape_inputs = 1,
        arguments = ["output", "int64", "float64"],
        image = ".version 8.0 .entry count(.param .u64 y, .param .s64 first, .param .f64 step) {}">
        (plane, first, a, padded)
    y = Cast <to = 1> (counted))");
  CHECK(VectorSession(plan).run(1) == Floats{-2, 8, 18, 28});
}

TEST_CASE("a grid or an int32 that is out of range fails the run by name") {
  const auto failureOf = [](const std::string& inputs) {
    const PlanBytes plan = planOf("big = Mul(n, huge)  y = ai.rlx.Launch <AXPY> " + inputs);
    VectorSession(plan).run(1);
  };
  CHECK_THROWS_WITH(failureOf("(big, a, x, x, n)"),
                    ContainsSubstring("node \"y\"") && ContainsSubstring("[3000000000, 1, 1]"));
  CHECK_THROWS_WITH(failureOf("(grid, a, x, x, big)"), ContainsSubstring("int32 can't hold"));
}

TEST_CASE("a session checks a kernel's parameters, and the caller's alignment") {
  const PlanBytes plan = planOf("y = ai.rlx.Launch <AXPY> (grid, a, x, x, n)");
  VectorSession session(plan);
  const int64_t length = 2;
  session.run(length);
  const auto memory = session->device()->allocate(runtime::MemoryKind::Device, 64);
  const rlx_tensor odd{RLX_FLOAT32, 1, &length, memory.get() + sizeof(float)};
  session->setInput(0, &odd);
  CHECK_THROWS_WITH(session->run(), ContainsSubstring("aligned to 16 bytes"));

  std::vector<size_t>& sizes = PretendedDevice::kernels["axpy"].parameterSizes;
  sizes[3] = 8;
  CHECK_THROWS_WITH(VectorSession(plan), ContainsSubstring("parameter 3 of the kernel \"axpy\""));
  sizes.push_back(8);
  CHECK_THROWS_WITH(VectorSession(plan), ContainsSubstring("has 6 parameters"));
}

TEST_CASE("a Launch that points outside its own operands is refused") {
  const PlanBytes plan = planOf("y = ai.rlx.Launch <AXPY> (grid, a, x, x, n)");
  const auto loaded = std::make_shared<const runtime::Plan>(plan.bytes());
  const fb::Launch& launch = *loaded->thunks().back().thunk->kind_as_Launch();
  const auto checkRefused = [&](const auto* field, auto damaged, const std::string& expectation) {
    auto* place = const_cast<decltype(damaged)*>(field);
    const auto sound = std::exchange(*place, damaged);
    CHECK_THROWS_WITH(runtime::Session(loaded, {.openDevice = PretendedDevice::open}),
                      ContainsSubstring(expectation));
    *place = sound;
  };
  using enum fb::ArgumentKind;
  const fb::KernelArgument* argument = launch.arguments()->Get(1);
  checkRefused(argument, fb::KernelArgument(1, Input), "a known input");
  checkRefused(argument, fb::KernelArgument(1, Output), "a known output");
  checkRefused(argument, fb::KernelArgument(uint64_t{1} << 32, Int64), "a known expression");
  checkRefused(launch.block(), fb::LaunchExtents(0, 1, 1), "a block of a possible size");
  checkRefused(launch.block(), fb::LaunchExtents(4, 1U << 30, 1), "a block of a possible size");
}

}  // namespace
}  // namespace rlx::testing
