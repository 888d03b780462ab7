#include "compiler/ir/dims/dim.h"

#include <algorithm>
#include <random>

#include <catch2/catch_test_macros.hpp>

#include "compiler/error.h"
#include "compiler/plan/expression_table.h"
#include "runtime/execution/dims.h"

namespace rlx::compiler {
namespace {

TEST_CASE("Dims that are equal as polynomials are the same Dim") {
  DimContext context;
  const Dim batch = context.symbol("batch");
  const Dim seq = context.symbol("seq");
  CHECK((batch + 1) * seq == seq * batch + seq);
  CHECK(floorDivide(batch * seq * 384, batch * 12) == seq * 32);
  CHECK(floorDivide(batch * seq + batch, seq + 1) == batch);
  CHECK(floorDivide(floorDivide(seq + 1, 2) + 1, 2) == floorDivide(seq + 3, 4));
  CHECK(modulo(seq * 6 + 7, 3) == 1);
  CHECK((batch * seq - 2).text() == "batch*seq - 2");
}

TEST_CASE("Ranges and bounds decide comparisons") {
  DimContext context;
  const Dim seq = context.symbol("seq");
  CHECK(minOf(seq, kNoUpperBound) == seq);
  CHECK(minOf(minOf(seq, 512), seq) == minOf(seq, 512));
  CHECK(minOf(floorDivide(seq, 2), seq) == floorDivide(seq, 2));
  CHECK(isEqual(seq, -1) == 0);
  CHECK(broadcastOf(seq, minOf(seq, 512)) == seq);
  CHECK_FALSE(isLess(seq, 512).isConstant());
}

TEST_CASE("Overflow and division by zero are errors") {
  CHECK_THROWS_AS(Dim(kNoUpperBound) + 1, CompileError);
  CHECK_THROWS_AS(floorDivide(4, 0), CompileError);

  DimContext context;
  const Dim n = context.symbol("n", {});
  ExpressionTable table;
  const uint32_t square = table.expression(n * n);
  const uint32_t guarded = table.expression(select(isLess(n, 100), n * n, 7));
  runtime::Dims dims(table.expressions(), 1);
  dims.setSymbol(0, kNoUpperBound);
  CHECK_FALSE(dims.tryValue(square));
  CHECK(dims.tryValue(guarded) == 7);
}

/// A formula, and the value that plain arithmetic gives it.
struct Known {
  Dim dim;
  int64_t value;
};

int64_t floorQuotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Known combine(int choice, Known a, Known b, Known c) {
  const bool divides = choice >= 8;
  if (divides && b.value == 0) return a;
  switch (choice) {
    case 0: return {a.dim + b.dim, a.value + b.value};
    case 1: return {a.dim - b.dim, a.value - b.value};
    case 2: return {a.dim * b.dim, a.value * b.value};
    case 3: return {minOf(a.dim, b.dim), std::min(a.value, b.value)};
    case 4: return {maxOf(a.dim, b.dim), std::max(a.value, b.value)};
    case 5:
      return {select(isLess(a.dim, b.dim), c.dim, a.dim), a.value < b.value ? c.value : a.value};
    case 6:
      return {select(isEqual(a.dim, b.dim), b.dim, c.dim), a.value == b.value ? b.value : c.value};
    case 7: return {isAtMost(a.dim, b.dim), a.value <= b.value ? 1 : 0};
    case 8: return {floorDivide(a.dim, b.dim), floorQuotient(a.value, b.value)};
    case 9: return {ceilDivide(a.dim, b.dim), -floorQuotient(-a.value, b.value)};
    case 10: return {truncatingDivide(a.dim, b.dim), a.value / b.value};
    default: return {modulo(a.dim, b.dim), a.value - floorQuotient(a.value, b.value) * b.value};
  }
}

TEST_CASE("Simplifying a random formula keeps its value, and its range holds that value") {
  std::mt19937 random(1);
  const auto between = [&](int lowest, int highest) {
    return std::uniform_int_distribution(lowest, highest)(random);
  };
  for (int round = 0; round < 2000; ++round) {
    DimContext context;
    const std::vector<Known> symbols = {{context.symbol("a"), between(0, 12)},
                                        {context.symbol("b", {1, 9}), between(1, 9)},
                                        {context.symbol("c", {}), between(-9, 9)}};
    std::vector<Known> pool = symbols;
    for (int count = 0; count < 3; ++count) {
      const int constant = between(-3, 8);
      pool.push_back({constant, constant});
    }
    const auto any = [&] { return pool[between(0, static_cast<int>(pool.size()) - 1)]; };
    for (int step = 0; step < 14; ++step) {
      const Known made = combine(between(0, 11), any(), any(), any());
      if (std::abs(made.value) < 1000) pool.push_back(made);
    }

    ExpressionTable table;
    for (const Known& symbol : symbols) table.symbol(symbol.dim);
    for (const Known& known : pool) table.expression(known.dim);
    runtime::Dims dims(table.expressions(), symbols.size());
    for (const Known& symbol : symbols) dims.setSymbol(table.symbol(symbol.dim), symbol.value);
    for (const Known& known : pool) {
      INFO("round " << round << ": " << known.dim.text());
      REQUIRE(dims.value(table.expression(known.dim)) == known.value);
      REQUIRE(known.value ==
              std::clamp(known.value, known.dim.range().lower, known.dim.range().upper));
    }
  }
}

}  // namespace
}  // namespace rlx::compiler
