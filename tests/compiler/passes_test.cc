// Passes, from ONNX text to the text of the IR.
#include <sstream>

#include <catch2/catch_test_macros.hpp>

#include "compiler/error.h"
#include "tests/support/compiled_text.h"

namespace rlx::compiler {
namespace {

/// The primitives of the printed IR, without constants, with each region in braces.
std::string outline(std::string_view onnxText, const CompileOptions& options = {}) {
  std::istringstream lines(print(testing::optimize(onnxText, options)));
  std::string result;
  std::string line;
  std::getline(lines, line);
  while (std::getline(lines, line)) {
    const size_t indent = line.find_first_not_of(' ');
    const size_t start = line[indent] == '%' ? line.find(" = ") + 3 : indent;
    const std::string name = line.substr(start, line.find_first_of("<( ", start) - start);
    if (name != "constant" && name != "return" && indent > 0) result += " " + name;
    if (line.ends_with('{')) result += " {";
  }
  return result.empty() ? result : result.substr(1);
}

TEST_CASE("The printer shows types, attributes and origins") {
  CHECK(print(testing::optimize("g (float[N,3] x) => (float[3,N] y) { y = Transpose(x) }")) ==
        "graph(%0: float32[N, 3] \"x\") {\n"
        "  %1 = transpose<permutation=[1, 0]>(%0) : float32[3, N]  # y\n"
        "  return %1 \"y\"\n"
        "}\n");
}

TEST_CASE("The verifier refuses a use before its definition") {
  Graph graph = importText("g (float[2] x) => (float[2] y) { t = Exp(x) y = Neg(t) }");
  std::swap(graph.body().nodes.front(), graph.body().nodes.back());
  CHECK_THROWS_AS(verify(graph), CompileError);
}

TEST_CASE("Constants fold, equal nodes merge and dead ones go") {
  CHECK(outline(R"(g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
    root = Sqrt(w)  scale = Exp(root)  dead = Softmax(x)
    a = Softmax(x)  b = Softmax(x)  sum = Add(a, b)  y = Mul(sum, scale)
  })") == "softmax fused");
}

TEST_CASE("Arithmetic on shapes leaves no node") {
  CHECK(outline(R"(g (float[B,S,8] x) => (float[?,?,?,?] y) <int64[2] heads = {2, -1}> {
    leading = Shape<end = 2>(x)  target = Concat<axis = 0>(leading, heads)  y = Reshape(x, target)
  })") == "reshape");
}

TEST_CASE("Transposes sink through what commutes with them, and cancel") {
  CHECK(outline(R"(g (float[2,3,4] x) => (float[2,3,4] y) {
    t = Transpose<perm = [2, 0, 1]>(x)  e = Exp(t)  p = Softmax<axis = 0>(e)
    y = Transpose<perm = [1, 2, 0]>(p)
  })") == "elementwise softmax");
}

TEST_CASE("Fusion keeps a value that others use, and never closes a cycle") {
  CHECK(outline("g (float[4] x) => (float[4] a, float[4] y) { a = Exp(x) y = Neg(a) }") == "fused");
  CHECK(outline(R"(g (float[4] x) => (float[4] y) {
    a = Exp(x)  p = Softmax(a)  y = Add(a, p)
  })") == "elementwise softmax elementwise");
}

TEST_CASE("Invariant work leaves a loop, unless it may fail in one that never runs") {
  CHECK(outline(R"(g (float[4] x, float[4] k, int64 n, int64[4] at) => (float[4] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[4] h) => (bool c, float[4] next) {
      p = Softmax(k)  picked = Gather(k, at)  sum = Add(p, picked)  next = Mul(h, sum)
    }>
  })") == "read_dims softmax loop { gather fused }");
}

TEST_CASE("Per-step products become one GEMM for each chunk of trips") {
  const std::string body = R"( x, float[8,8] w, float[8,8] u, float[1,8] h0) => (float[1,8] y) {
    y = Scan(h0, x) <num_scan_inputs = 1, body = b (float[1,8] h, float[1,8] row) => (float[1,8] next) {
      a = MatMul(row, w)  b = MatMul(h, u)  next = Add(a, b)
    }>
  })";
  CHECK(outline("g (float[100,1,8]" + body) == "reshape matmul loop { matmul }");
  CHECK(outline("g (float[4096,1,8]" + body) == "reshape loop { reshape matmul loop { matmul } }");
}

TEST_CASE("A counted Loop that gathers by its trip scans instead") {
  CHECK(outline(R"(g (float[100,4] x, float[4] h0) => (float[4] y) <int64 n = {100}> {
    y = Loop(n, "", h0) <body = b (int64 i, bool c, float[4] h) => (bool c, float[4] next) {
      row = Gather(x, i)  next = Add(h, row)
    }>
  })") == "loop { elementwise }");
}

TEST_CASE("A short loop is unrolled, up to the limit") {
  const std::string model = R"(g (float[4] x) => (float[4] y) <int64 n = {3}> {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[4] h) => (bool c, float[4] next) {
      next = Softmax(h)
    }>
  })";
  CHECK(outline(model) == "softmax softmax softmax");
  CHECK(outline(model, {.unrollTrips = 2}) == "loop { softmax }");
  CHECK(outline(model, {.optimize = false}) == "loop { softmax }");
}

}  // namespace
}  // namespace rlx::compiler
