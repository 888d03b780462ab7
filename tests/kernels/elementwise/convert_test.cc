#include "kernels/cpu/elementwise/convert.h"

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "kernels/cpu/elementwise/small_float.h"
#include "tests/support/kernel_harness.h"

namespace rlx::cpu {
namespace {
using enum ElementType;
using testing::forEachContext;
using testing::Guarded;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <typename To, typename From>
std::vector<To> converted(ElementType from, ElementType to, const std::vector<From>& values,
                          Isa isa = bestIsa(), Overflow overflow = Overflow::NonFinite) {
  const Guarded<From> source(values);
  const Guarded<To> target(source.size());
  convert(isa, from, source.data(), to, target.data(), source.size(), overflow);
  return target.values();
}

TEST_CASE("small floats round to the nearest, and ties to the even code") {
  for (const ElementType type :
       {Float16, Bfloat16, Float8E4m3fn, Float8E4m3fnuz, Float8E5m2, Float8E5m2fnuz, Float4E2m1}) {
    INFO(nameOf(type));
    const auto encode = [&](double x) { return encodeSmallFloat(type, x, Overflow::NonFinite); };
    int wrong = 0;
    for (uint32_t code = 0; code + 1 < 1U << (traitsOf(type).bits - 1); ++code) {
      const double low = decodeSmallFloat(type, code);
      const double high = decodeSmallFloat(type, code + 1);
      if (!std::isfinite(high)) break;
      const double middle = (low + high) / 2;
      wrong += encode(low) != code || encode(std::nextafter(middle, low)) != code ||
               encode(middle) != code + code % 2 ||
               encode(std::nextafter(middle, high)) != code + 1;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("float8 follows Cast's tables") {
  using Bytes = std::vector<uint8_t>;
  const std::vector<double> values = {1, -0.0, kNan, kInfinity, -1e6};
  const auto codes = [&](ElementType type, Overflow overflow) {
    return converted<uint8_t>(Float64, type, values, bestIsa(), overflow);
  };
  CHECK(codes(Float8E4m3fn, Overflow::Saturate) == Bytes{0x38, 0x80, 0x7F, 0x7E, 0xFE});
  CHECK(codes(Float8E4m3fn, Overflow::NonFinite) == Bytes{0x38, 0x80, 0x7F, 0x7F, 0xFF});
  CHECK(codes(Float8E4m3fnuz, Overflow::Saturate) == Bytes{0x40, 0, 0x80, 0x7F, 0xFF});
  CHECK(codes(Float8E5m2, Overflow::Saturate) == Bytes{0x3C, 0x80, 0x7E, 0x7B, 0xFB});
  CHECK(codes(Float8E5m2, Overflow::NonFinite) == Bytes{0x3C, 0x80, 0x7E, 0x7C, 0xFC});
  CHECK(codes(Float8E5m2fnuz, Overflow::NonFinite) == Bytes{0x40, 0, 0x80, 0x80, 0x80});
  CHECK(codes(Float8E8m0, Overflow::Saturate) == Bytes{127, 0, 0xFF, 0xFE, 147});
}

TEST_CASE("wide sources are rounded only once") {
  const int64_t aboveTie = (int64_t{1} << 62) + (int64_t{1} << 54) + 1;
  CHECK(converted<uint16_t, int64_t>(Int64, Bfloat16, {aboveTie, -aboveTie}) ==
        std::vector<uint16_t>{0x5E81, 0xDE81});
  CHECK(converted<uint16_t, double>(Float64, Float16, {1 + 0x1p-11 + 0x1p-40})[0] == 0x3C01);
  CHECK(converted<uint64_t, int64_t>(Int64, Uint64, {aboveTie})[0] == aboveTie);
}

TEST_CASE("integers wrap, and floats saturate into them") {
  CHECK(converted<int8_t, int16_t>(Int16, Int8, {200})[0] == -56);
  CHECK(converted<uint8_t, int32_t>(Int32, Bool, {256})[0] == 1);
  CHECK(converted<int8_t, uint8_t>(Int4, Int8, {7, 8, 15}) == std::vector<int8_t>{7, -8, -1});
  CHECK(converted<uint8_t, float>(Float32, Int4, {-9, -1.5F, 8}) == std::vector<uint8_t>{7, 15, 8});
  CHECK(converted<int64_t, double>(Float64, Int64, {kNan, -2.9, 1e30, -kInfinity}) ==
        std::vector<int64_t>{0, -2, INT64_MAX, INT64_MIN});
}

TEST_CASE("vector conversions agree with those through float64") {
  std::mt19937 random(1);
  std::vector<uint32_t> floats;
  // Every bfloat16, and beside each a tie of a half type or a random neighbour.
  for (uint32_t high = 0; high <= 0xFFFF; ++high) {
    const std::array<uint32_t, 4> lows = {0x8000, 0x1000, 0x3000, uint32_t(random() & 0xFFFF)};
    floats.insert(floats.end(), {high << 16, high << 16 | lows[random() % 4]});
  }
  floats.insert(floats.end(), {0x7F800001, 0x7FFFFFFF, 0x477FF000, 0x477FEFFF, 0x33000001});
  const auto count = static_cast<int64_t>(floats.size());
  const std::vector<double> doubles = converted<double>(Float32, Float64, floats);
  const auto isSame = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };

  forEachContext([&](const Context& context) {
    if (context.workers != nullptr) return;
    for (const ElementType type : {Float16, Bfloat16, Bool, Uint8, Int8, Int16, Int32}) {
      INFO(nameOf(type));
      const Guarded<std::byte> narrow(count * elementSize(type));
      std::vector<double> expected(count);
      std::vector<double> actual(count);
      std::vector<float> back(count);
      convert(context.isa, Float64, doubles.data(), type, narrow.data(), count);
      for (int64_t index = 0; isFloat(type) && index < count; ++index) {
        expected[index] = decodeSmallFloat(type, reinterpret_cast<uint16_t*>(narrow.data())[index]);
      }
      if (!isFloat(type))
        convert(context.isa, type, narrow.data(), Float64, expected.data(), count);
      convert(context.isa, Float32, floats.data(), type, narrow.data(), count);
      convert(context.isa, type, narrow.data(), Float64, actual.data(), count);
      convert(context.isa, type, narrow.data(), Float32, back.data(), count);
      for (int64_t index = 0; index < count; ++index) {
        if (!isSame(actual[index], expected[index]) ||
            !isSame(back[index], static_cast<float>(expected[index]))) {
          FAIL_CHECK(doubles[index] << " became " << actual[index] << ", not " << expected[index]);
          break;
        }
      }
    }
  });
}

}  // namespace
}  // namespace rlx::cpu
