#include <array>
#include <bit>
#include <numbers>
#include <numeric>

#include "kernels/cpu/random/fill.h"
#include "kernels/cpu/random/sample.h"
#include "tests/support/axis_harness.h"

namespace rlx::testing {
namespace {

using enum ElementType;
using Words = std::array<uint32_t, 4>;

constexpr RandomSource kSource{.key = 0x123456789ABCDEF, .stream = 7, .execution = 3};

Words wordsOf(PhiloxWords words) {
  return std::bit_cast<Words>(words);
}

TEST_CASE("Philox4x32-10 gives the known answers published with Random123") {
  CHECK(wordsOf(philox({0, 0, 0, 0}, 0)) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(wordsOf(philox({~0U, ~0U, ~0U, ~0U}, ~uint64_t{0})) ==
        Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(wordsOf(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822)) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("the counter keeps the element, the execution and the stream apart") {
  const RandomSource source{.stream = 9, .execution = 0xABCD00000005};
  CHECK(wordsOf(source.counter(0x123400000006)) == Words{6, 0xABCD1234, 5, 9});
}

Numbers uniformDraws(ElementType type, int64_t count) {
  Numbers draws(count);
  for (int64_t index = 0; index < count; ++index) {
    const Words words = wordsOf(kSource.words(index / (type == Float32 ? 4 : 2)));
    draws[index] = type == Float32 ? unitFloat(words[index % 4])
                                   : unitDouble(words[index % 2 * 2], words[index % 2 * 2 + 1]);
  }
  return draws;
}

TEST_CASE("fills follow their definition on every instruction set") {
  constexpr int64_t kCount = 20011;
  for (const ElementType type : {Float32, Float64}) {
    const auto filledBy = [&](auto fill) {
      return [=](const cpu::Context& context) {
        const TypedArray y(type, kCount);
        fill(context, kSource, type, y.data(), kCount);
        return y.numbers();
      };
    };
    checkEverywhere(uniformDraws(type, kCount), 0, 0, filledBy(cpu::fillUniform));

    const Numbers uniform = uniformDraws(type, kCount + 1);
    Numbers normal(kCount);
    for (int64_t index = 0; index < kCount; ++index) {
      const double angle = 2 * std::numbers::pi * uniform[index | 1];
      normal[index] = std::sqrt(-2 * std::log(1 - uniform[index & ~1])) *
                      (index % 2 == 0 ? std::cos(angle) : std::sin(angle));
    }
    checkEverywhere(normal, 0, 4e-6, filledBy(cpu::fillNormal));
  }
}

/// The definition of Sample, step by step with a full sort.
Numbers probabilitiesOf(Numbers logits, cpu::SampleOptions options) {
  for (double& logit : logits) logit = std::isnan(logit) ? -kInf : logit / options.temperature;
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return logits[a] > logits[b]; });
  const bool cuts = options.topK > 0 && options.topK < std::ssize(logits);
  const double floor = cuts ? logits[order[options.topK - 1]] : -kInf;
  const double greatest = logits[order[0]];
  for (double& logit : logits) logit = logit >= floor ? std::exp(logit - greatest) : 0;
  const double total = std::reduce(logits.begin(), logits.end());
  double kept = 0;
  for (const size_t token : order) {
    if (kept > 0 && kept >= options.topP * total) logits[token] = 0;
    kept += logits[token];
  }
  for (double& logit : logits) logit /= kept;
  return logits;
}

std::optional<Numbers> sample(const cpu::Context& context, ElementType type, cpu::SampleShape shape,
                              cpu::SampleOptions options, const Numbers& logits) {
  const TypedArray input(type, logits);
  const TypedArray tokens(Int64, shape.rows * shape.draws);
  const bool succeeded =
      runWithScratch(cpu::Sample(context.isa, type, shape), context, options, kSource, input.data(),
                     static_cast<int64_t*>(tokens.data()));
  return succeeded ? std::optional(tokens.numbers()) : std::nullopt;
}

/// Each token must be a candidate whose step of the CDF holds its uniform draw.
void checkSample(ElementType type, const Numbers& row, cpu::SampleOptions options) {
  INFO(row.size() << " tokens, k " << options.topK << ", p " << options.topP);
  const cpu::SampleShape shape{.rows = 3, .vocabulary = std::ssize(row), .draws = 100};
  const Numbers probabilities = probabilitiesOf(row, options);
  Numbers sums(row.size());
  std::partial_sum(probabilities.begin(), probabilities.end(), sums.begin());
  Numbers logits;
  for (int copy = 0; copy < shape.rows; ++copy) logits.insert(logits.end(), row.begin(), row.end());
  forEachContext([&](const cpu::Context& context) {
    const Numbers tokens = sample(context, type, shape, options, logits).value_or(Numbers{});
    REQUIRE(std::ssize(tokens) == shape.rows * shape.draws);
    for (size_t draw = 0; draw < tokens.size(); ++draw) {
      const auto token = size_t(tokens[draw]);
      const PhiloxWords words = kSource.words(draw);
      const double excess = sums.at(token) - unitDouble(words.word0, words.word1);
      if (probabilities[token] > 0 && excess > -1e-6 && excess < probabilities[token] + 1e-6) {
        continue;
      }
      FAIL("draw " << draw << " gave token " << token);
    }
  });
}

TEST_CASE("sampling inverts the CDF of what temperature, top-k and top-p leave") {
  for (const int64_t vocabulary : {1, 5, 100, 5003}) {
    Numbers varied = randomNumbers(Float16, vocabulary, -6, 6);
    for (int64_t token = 1; token < vocabulary; token += 7) {
      varied[token] = token % 2 == 0 ? kNan : -kInf;
    }
    const Numbers tied = randomNumbers(Int8, vocabulary, -4, 4);
    for (const int64_t topK : {0, 1, 3, 70}) {
      for (const float topP : {1.0F, 0.913F, 0.317F, 0.0F}) {
        checkSample(Float32, varied, {.temperature = 0.7F, .topK = topK, .topP = topP});
        checkSample(Float16, tied, {.temperature = 1.5F, .topK = topK, .topP = topP});
      }
    }
  }
}

TEST_CASE("a prefix that reaches top-p exactly is long enough") {
  checkSample(Float32, Numbers(8, 1), {.topP = 0.5F});
}

TEST_CASE("extreme temperatures and logits never bring back a masked token") {
  for (const int64_t vocabulary : {6, 500}) {
    Numbers logits(vocabulary, -kInf);
    logits[0] = kNan;
    const cpu::SampleShape shape{.vocabulary = vocabulary, .draws = 20};
    forEachContext([&](const cpu::Context& context) {
      for (const float temperature : {0.0F, -1.0F, 1e-42F, 1.0F, float(kInf)}) {
        for (const int64_t topK : {0, 3}) {
          const cpu::SampleOptions options{temperature, topK, 0.9F};
          logits[4] = -kInf;
          CHECK_FALSE(sample(context, Float32, shape, options, logits).has_value());
          for (const double logit : {-3e38, 3e38, kInf}) {
            logits[4] = logit;
            CHECK(sample(context, Float32, shape, options, logits) == Numbers(20, 4));
          }
        }
      }
    });
  }
}

TEST_CASE("a temperature of zero takes the first greatest logit") {
  Numbers logits(300, 1);
  logits[0] = kNan;
  logits[77] = logits[200] = 2;
  forEachContext([&](const cpu::Context& context) {
    CHECK(sample(context, Float32, {.vocabulary = 300}, {.temperature = 0}, logits) == Numbers{77});
  });
}

}  // namespace
}  // namespace rlx::testing
