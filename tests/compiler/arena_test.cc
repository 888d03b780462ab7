#include <map>
#include <random>

#include <catch2/catch_test_macros.hpp>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/memory/planner.h"
#include "runtime/execution/arena_offsets.h"
#include "runtime/execution/dims.h"
#include "runtime/plan/plan.h"
#include "tests/support/compiled_text.h"

namespace rlx::compiler {
namespace {

struct Block {
  uint32_t first = 0;
  uint32_t last = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

bool anyOverlap(const std::vector<Block>& blocks) {
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Block& a = blocks[index];
    for (const Block& b : std::span(blocks).first(index)) {
      const bool together = a.first <= b.last && b.first <= a.last;
      if (together && std::max(a.begin, b.begin) < std::min(a.end, b.end)) return true;
    }
  }
  return false;
}

TEST_CASE("An order found for some sizes keeps live buffers apart at any others") {
  std::mt19937 random(2);
  // The largest count has too many overlaps to be packed, and is stacked instead.
  for (const uint32_t count : {1, 2, 5, 20, 60, 200, 5000}) {
    std::vector<Lifetime> lifetimes;
    std::vector<int64_t> bytes;
    for (uint32_t index = 0; index < count; ++index) {
      const uint32_t first = random() % 50;
      lifetimes.push_back({int64_t(random() % 1000), first, first + uint32_t(random() % 40)});
      bytes.push_back(int64_t(random() % 5000));
    }
    runtime::ArenaOffsets offsets(count);
    for (const Stacked& stacked : stackBuffers(lifetimes)) {
      offsets.place(stacked.buffer, bytes[stacked.buffer], stacked.above, 0);
    }
    std::vector<Block> blocks;
    blocks.reserve(count);
    for (uint32_t index = 0; index < count; ++index) {
      blocks.push_back({lifetimes[index].first, lifetimes[index].last, offsets.startOf(index),
                        offsets.startOf(index) + bytes[index]});
    }
    CHECK_FALSE(anyOverlap(blocks));
  }
}

Graph randomGraph(std::mt19937& random) {
  Graph graph(evaluate);
  Builder b(graph);
  const Shape dims = {graph.dims()->symbol("m"), graph.dims()->symbol("n")};
  Values pool = {b.addInput({"x"}, {ElementType::Float32, dims})};
  for (int step = 0; step < 40; ++step) {
    const Value x = pool[random() % pool.size()];
    const Value y = pool[random() % pool.size()];
    const int axis = int(random() % 2);
    switch (random() % 5) {
      case 0: pool.push_back(transpose(b, x, {1, 0})); break;
      case 1: pool.push_back(softmax(b, x, axis)); break;
      case 2: pool.push_back(add(b, x, reduce(b, y, Reduction::Sum, {0, 1}))); break;
      case 3:
        pool.push_back(x.shape() == y.shape() ? multiply(b, x, y) : cumulativeSum(b, y, axis));
        break;
      default: pool.push_back(concat(b, {x, x.dim(1 - axis) == y.dim(1 - axis) ? y : x}, axis));
    }
  }
  for (size_t index = 5; index < pool.size(); index += 7)
    b.addOutput(std::to_string(index), pool[index]);
  return graph;
}

/// The buffers of a plan of one stage: when its thunks use them, and where it puts them.
std::vector<Block> blocksOf(const runtime::Plan& plan, runtime::Dims& dims) {
  const fb::Stage& stage = *plan.root().schedules()->Get(0)->stages()->Get(0);
  std::map<uint32_t, Block> blocks;
  const auto use = [&](uint32_t buffer, uint32_t time) {
    blocks.try_emplace(buffer, Block{.first = time}).first->second.last = time;
  };
  uint32_t time = 0;
  for (const fb::Thunk* thunk : *stage.thunks()) {
    for (const uint32_t buffer : *thunk->reads()) use(buffer, time);
    for (const uint32_t buffer : *thunk->writes()) use(buffer, time);
    ++time;
  }
  for (const fb::Output* output : *plan.root().outputs()) use(output->value()->buffer(), time);
  std::vector<Block> placed;
  for (const fb::Placement* placement : *stage.placements()) {
    Block& block = blocks.at(placement->buffer());
    for (const uint32_t lower : *placement->above())
      block.begin = std::max(block.begin, blocks.at(lower).end);
    block.end = block.begin + dims.value(placement->bytes());
    placed.push_back(block);
  }
  return placed;
}

TEST_CASE("Live buffers never overlap, for random graphs and random dimensions") {
  std::mt19937 random(3);
  for (int round = 0; round < 40; ++round) {
    const CompileOptions options{.optimize = round % 2 == 0, .verifyEachPass = true};
    const testing::PlanBytes bytes(planOf(runPasses(randomGraph(random), options), options));
    const runtime::Plan plan(bytes.bytes());
    runtime::Dims dims(plan.expressions(), plan.root().symbols()->size());
    for (int sizes = 0; sizes < 10; ++sizes) {
      for (uint32_t symbol = 0; symbol < dims.symbolCount(); ++symbol)
        dims.setSymbol(symbol, int64_t(random() % 300));
      const std::vector<Block> blocks = blocksOf(plan, dims);
      REQUIRE_FALSE(blocks.empty());
      REQUIRE_FALSE(anyOverlap(blocks));
    }
  }
}

}  // namespace
}  // namespace rlx::compiler
