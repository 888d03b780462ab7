// Strings through the C++ API, and the kernels that read tables of a plan that can't be trusted.
#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "kernels/cpu/text/lookup.h"
#include "kernels/cpu/trees/keyed_forest.h"
#include "rlx/rlx.hpp"
#include "tests/support/compiled_text.h"

namespace rlx {
namespace {

using Catch::Matchers::ContainsSubstring;
using Strings = std::vector<std::string>;

struct Prefixer {
  Strings result() const {
    const Output y = session.output("y");
    Strings strings;
    for (const auto& [data, size] : std::span(y.as<rlx_string>(), y.size())) {
      strings.emplace_back(data, size);
    }
    return strings;
  }

  testing::PlanBytes bytes{R"(g (string[N] x) => (y) <string mark = {">"}, int64[1] one = {-1},
      int64[1] past = {-9}, int64[1] axis = {0}> {
    back = Slice(x, one, past, axis, one)
    y = StringConcat(mark, back)
  })"};
  Session session{Plan::fromMemory(bytes.memory.get(), bytes.size)};
};

TEST_CASE("An output of strings may be the next run's input") {
  Prefixer model;
  const std::array<rlx_string, 2> x = {{{"first", 5}, {nullptr, 0}}};
  model.session.setInput("x", x.data(), {2});
  model.session.run();
  CHECK(model.result() == Strings{">", ">first"});
  model.session.setInput("x", model.session.output("y"));
  model.session.run();
  model.session.run();
  CHECK(model.result() == Strings{">>>", ">>>first"});
}

TEST_CASE("The caller may offer the memory for an output's strings") {
  Prefixer model;
  std::array<rlx_string, 2> x = {{{"a", 1}, {"b", 1}}};
  model.session.setInput("x", x.data(), {2});
  model.session.setOutput("y", x.data(), sizeof x - 1);
  CHECK_THROWS_WITH(model.session.run(), ContainsSubstring("needs 32 bytes"));
  model.session.setOutput("y", x.data(), sizeof x);
  model.session.run();
  CHECK(std::string_view(x[0].data, x[0].size) == ">b");
  x[1] = {nullptr, 1};
  CHECK_THROWS_WITH(model.session.run(), ContainsSubstring("is null"));
}

/// Half of the words are small, so that some lead to other entries.
template <typename Entry>
std::vector<Entry> noise(size_t count, std::mt19937& random) {
  std::vector<uint32_t> words(count * sizeof(Entry) / sizeof(uint32_t));
  for (uint32_t& word : words) word = random() % 2 == 0 ? random() : random() % 40;
  std::vector<Entry> entries(count);
  std::memcpy(static_cast<void*>(entries.data()), words.data(), count * sizeof(Entry));
  return entries;
}

TEST_CASE("Any bits make a handle that stays in its pool, and a table that gives a key") {
  std::mt19937 random(1);
  const std::string pool(30, 'a');
  const cpu::StringPools pools{pool, {}};
  const std::vector<uint64_t> handles = noise<uint64_t>(4096, random);
  CHECK(std::ranges::all_of(handles, [&](uint64_t handle) {
    const std::string_view text = pools[handle];
    return text.empty() || (text.data() >= pool.data() && text.end() <= pool.data() + pool.size());
  }));
  std::vector<int64_t> positions(handles.size());
  cpu::lookUp({},
              {cpu::KeyKind::String, noise<uint64_t>(5, random), noise<uint64_t>(8, random), pools},
              handles, positions.data());
  CHECK(std::ranges::all_of(positions, [](int64_t place) { return place >= -1 && place < 5; }));
}

TEST_CASE("A forest of any bits ends, and writes only its scores") {
  constexpr int64_t kRows = 70;
  constexpr int64_t kColumns = 3;
  std::mt19937 random(1);
  std::vector<std::byte> scratch(cpu::keyedForestScratchBytes(kColumns, kRows, 1));
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<double> scores(2 * kRows + 1, -1);
    cpu::scoreKeyedForest({.isa = cpu::bestIsa(), .scratch = scratch.data()},
                          {noise<cpu::KeyColumn>(kColumns, random), noise<double>(9, random),
                           noise<cpu::KeyedTree>(20, random), noise<cpu::WalkedNode>(30, random),
                           noise<cpu::SweptCut>(30, random), noise<cpu::Vote>(30, random),
                           Reduction::Sum, 4, 2, trial % 2 == 0},
                          kRows, noise<double>(4 * kRows, random).data(), scores.data());
    CHECK(scores.back() == -1);
  }
}

}  // namespace
}  // namespace rlx
