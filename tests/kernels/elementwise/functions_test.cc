// What each function computes, by type.
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <random>

#include "kernels/cpu/elementwise/elementwise.h"
#include "tests/support/kernel_harness.h"

namespace rlx::cpu {
namespace {
using enum ElementType;
using enum Function;
using testing::Guarded;

/// Nothing if an integer was divided by zero.
template <typename T>
std::optional<std::vector<T>> apply(Function function, ElementType type, const std::vector<T>& a,
                                    const std::vector<T>& b = {}, Isa isa = bestIsa()) {
  const Program program{{type, type}, {{function, type, {0, 1}}}, {2}};
  ElementwiseKernel kernel(program, isa);
  const Guarded<T> first(a);
  const Guarded<T> second(b.empty() ? a : b);
  const Guarded<T> result(first.size());
  kernel.bind({1, {first.size()}, {{{1}, {1}, {1}}}});
  const Guarded<std::byte> scratch(kernel.scratchBytes(1));
  const std::array operands = {reinterpret_cast<std::byte*>(first.data()),
                               reinterpret_cast<std::byte*>(second.data()),
                               reinterpret_cast<std::byte*>(result.data())};
  if (!kernel.run({isa, nullptr, scratch.data()}, operands.data())) return std::nullopt;
  return result.values();
}

std::vector<float> testArguments() {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values;
  for (const float value :
       {0.0F, 0.5F, 1.0F, 2.5F, 88.7F, 103.0F, Limits::infinity(), Limits::max(),
        Limits::quiet_NaN(), Limits::denorm_min(), std::numbers::pi_v<float>}) {
    values.insert(values.end(), {value, -value});
  }
  std::mt19937 random(3);
  std::uniform_real_distribution<float> unit(-1, 1);
  for (int index = 0; index < 10001; ++index) {
    values.insert(values.end(), {std::bit_cast<float>(static_cast<uint32_t>(random())),
                                 unit(random), 6 * unit(random), 110 * unit(random)});
  }
  return values;
}

TEST_CASE("float32 functions are within four ulp of their float64 forms") {
  const std::vector<float> arguments = testArguments();
  const std::vector<double> wide(arguments.begin(), arguments.end());
  for (size_t number = 0; number < kFunctions.size(); ++number) {
    const auto function = static_cast<Function>(number);
    const FunctionTraits& traits = traitsOf(function);
    if (traits.arity != 1 || traits.signature == Signature::Convert ||
        !accepts(function, {Float32}, Float32)) {
      continue;
    }
    const std::vector<double> exact = apply(function, Float64, wide).value_or(wide);
    for (int level = 0; level <= static_cast<int>(bestIsa()); ++level) {
      const std::vector<float> actual =
          apply(function, Float32, arguments, {}, static_cast<Isa>(level)).value_or(arguments);
      double worst = 0;
      float worstArgument = 0;
      for (size_t index = 0; index < exact.size(); ++index) {
        const auto rounded = static_cast<float>(exact[index]);
        if (actual[index] == rounded || (std::isnan(actual[index]) && std::isnan(rounded)))
          continue;
        double ulp = std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
        if (function == Silu) ulp = std::max(ulp, 1e-40);
        if (function == Gelu || function == GeluTanh) {
          if (std::isinf(arguments[index]) && arguments[index] < 0) continue;
          ulp = std::max(ulp, 6e-8);
        }
        const double error = std::fabs(actual[index] - exact[index]) / ulp;
        if (error <= worst) continue;
        worst = std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
        worstArgument = arguments[index];
      }
      INFO(traits.name << " of " << worstArgument << " on instruction set " << level);
      CHECK(worst <= 4);
    }
  }
}

TEST_CASE("float64 functions have their textbook values") {
  const auto isNear = [](Function function, double x, double expected) {
    const auto result = apply<double>(function, Float64, {x});
    return result && std::fabs(result->front() - expected) < 1e-14;
  };
  CHECK(isNear(Sigmoid, -2, 1 / (1 + std::exp(2))));
  CHECK(isNear(Softplus, 2, std::log(1 + std::exp(2))));
  CHECK(isNear(Gelu, -1, -0.5 * (1 + std::erf(-1 / std::numbers::sqrt2))));
  CHECK(isNear(GeluTanh, 1, 0.5 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * 1.044715))));
  CHECK(isNear(Round, 2.5, 2));
}

TEST_CASE("min and max propagate NaN from either side") {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  for (const Function function : {Min, Max}) {
    const auto result = apply<float>(function, Float32, {nan, 1}, {1, nan});
    CHECK((result && std::isnan(result->front()) && std::isnan(result->back())));
  }
}

TEST_CASE("division has the sign that its function names") {
  using Longs = std::vector<int64_t>;
  const Longs dividends = {7, -7, 7, INT64_MIN};
  const Longs divisors = {2, 2, -2, -1};
  CHECK(apply(Divide, Int64, dividends, divisors) == Longs{3, -3, -3, INT64_MIN});
  CHECK(apply(Remainder, Int64, dividends, divisors) == Longs{1, -1, 1, 0});
  CHECK(apply(Modulo, Int64, dividends, divisors) == Longs{1, 1, -1, 0});
  CHECK(apply<float>(Modulo, Float32, {-7, 7}, {2, -2}) == std::vector<float>{1, -1});
  CHECK_FALSE(apply<uint8_t>(Divide, Uint8, {1, 2}, {1, 0}));
}

TEST_CASE("narrow integers wrap at their own width") {
  using Chars = std::vector<int8_t>;
  CHECK(apply<int8_t>(Add, Int8, {127}, {1}) == Chars{-128});
  CHECK(apply<int8_t>(ShiftRight, Int8, {-128, -1}, {1, 8}) == Chars{64, 0});
  CHECK(apply<int8_t>(ShiftLeft, Int8, {3, 1}, {7, 64}) == Chars{-128, 0});
  CHECK(apply<int8_t>(Power, Int8, {3, 2, -1}, {5, -1, -3}) == Chars{-13, 0, -1});
  CHECK(apply<uint8_t>(Not, Uint8, {1}) == std::vector<uint8_t>{254});
  CHECK(apply<uint8_t>(Not, Bool, {1, 0}) == std::vector<uint8_t>{0, 1});
  CHECK(apply<uint64_t>(Max, Uint64, {UINT64_MAX}, {1}) == std::vector<uint64_t>{UINT64_MAX});
}

}  // namespace
}  // namespace rlx::cpu
