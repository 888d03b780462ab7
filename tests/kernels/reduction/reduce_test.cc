#include "kernels/cpu/reduction/reduce.h"

#include "tests/support/axis_harness.h"

namespace rlx::testing {
namespace {

using enum ElementType;
using enum Reduction;

double reduceLine(Reduction reduction, const Numbers& line) {
  double total = reduction == Product ? 1 : reduction == Max ? -kInf : reduction == Min ? kInf : 0;
  for (const double value : line) {
    if (std::isnan(value)) return value;
    switch (reduction) {
      case Product: total *= value; break;
      case Max: total = std::max(total, value); break;
      case Min: total = std::min(total, value); break;
      case SumOfSquares: total += value * value; break;
      case SumOfAbsolutes: total += std::abs(value); break;
      default: total += value;
    }
  }
  return reduction == Mean ? total / double(line.size()) : total;
}

void checkReduce(Reduction reduction, ElementType type, AxisShape shape, const Numbers& x,
                 const Numbers& expected, double relative = 0, double absolute = 0) {
  INFO(describe(type, shape) << ", reduction " << int(reduction));
  const TypedArray input(type, x);
  checkEverywhere(expected, relative, absolute, [&](const cpu::Context& context) {
    const TypedArray y(type, shape.outer * shape.inner);
    runWithScratch(cpu::Reduce(reduction, type, type, shape), context, input.data(), y.data());
    return y.numbers();
  });
}

Numbers reference(Reduction reduction, AxisShape shape, const Numbers& x) {
  return mapLines(x, shape, 1,
                  [&](const Numbers& line) { return Numbers{reduceLine(reduction, line)}; });
}

TEST_CASE("float32 reductions match float64 on every kind of shape") {
  for (const AxisShape shape : kindsOfShape()) {
    const Numbers x = randomNumbers(Float32, countOf(shape), -1, 3);
    for (const Reduction reduction : {Sum, Mean, Max, Min, SumOfSquares, SumOfAbsolutes}) {
      checkReduce(reduction, Float32, shape, x, reference(reduction, shape, x), 1e-6, 1e-6);
    }
    const Numbers nearOne = randomNumbers(Float32, countOf(shape), 0.99, 1.01);
    checkReduce(Product, Float32, shape, nearOne, reference(Product, shape, nearOne), 1e-4);
  }
}

TEST_CASE("other types are reduced in their compute type") {
  for (const ElementType type : {Float16, Bfloat16, Float64, Int8, Uint8, Int32, Int64, Uint64}) {
    for (const AxisShape shape : {AxisShape{3, 37, 1}, {1, 70001, 1}, {2, 70, 2100}, {2, 9, 3}}) {
      const Numbers x = randomNumbers(type, countOf(shape), isUnsignedInteger(type) ? 1 : -20, 90);
      for (const Reduction reduction : {Mean, Max}) {
        const Numbers expected = TypedArray(type, reference(reduction, shape, x)).numbers();
        checkReduce(reduction, type, shape, x, expected, traitsOf(type).bits == 16 ? 8e-3 : 1e-12);
      }
    }
  }
  checkReduce(SumOfAbsolutes, Int32, {1, 3, 1}, {-1, 2, -3}, {6});
  checkReduce(Product, Int64, {1, 3, 1}, {-1, 2, 3}, {-6});
  checkReduce(Sum, Int8, {1, 2, 1}, {127, 1}, {-128});
  checkReduce(Min, Uint64, {1, 3, 1}, {0x1p63, 5, 7}, {5});
  checkReduce(Min, Bool, {2, 2, 1}, {1, 1, 1, 0}, {1, 0});
}

TEST_CASE("a NaN anywhere reaches the maximum and the minimum") {
  for (const AxisShape shape : {AxisShape{75, 75, 1}, {151, 151, 1}, {11, 11, 1}, {1, 19, 19}}) {
    Numbers x = randomNumbers(Float32, countOf(shape), -1, 1);
    for (int64_t index = 0; index < shape.axis; ++index) x[index * (shape.axis + 1)] = kNan;
    for (const ElementType type : {Float32, Float64}) {
      checkReduce(Max, type, shape, x, Numbers(shape.axis, kNan));
      checkReduce(Min, type, shape, x, Numbers(shape.axis, kNan));
    }
  }
}

TEST_CASE("an empty axis gives the identity of the element type") {
  const AxisShape shape{2, 0, 1};
  checkReduce(Sum, Float32, shape, {}, {0, 0});
  checkReduce(Product, Float16, shape, {}, {1, 1});
  checkReduce(Mean, Float32, shape, {}, {kNan, kNan});
  checkReduce(Max, Float64, shape, {}, {-kInf, -kInf});
  checkReduce(Max, Int8, shape, {}, {-128, -128});
  checkReduce(Min, Uint16, shape, {}, {65535, 65535});
  checkReduce(Min, Bool, shape, {}, {1, 1});
}

TEST_CASE("a long sum of equal values, whose roundings all lean one way, stays accurate") {
  constexpr int64_t kCount = 1 << 22;
  const Numbers x(kCount, 0.1F);
  for (const int64_t inner : {1, 2, 64}) {
    const AxisShape shape{1, kCount / inner, inner};
    checkReduce(Sum, Float32, shape, x, Numbers(inner, x[0] * double(shape.axis)), 1e-6);
  }
}

}  // namespace
}  // namespace rlx::testing
