// What the tests of kernels that work along an axis share. Values travel as doubles.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/shape.h"
#include "tests/support/kernel_harness.h"

namespace rlx::testing {

using Numbers = std::vector<double>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A guarded array of any element type.
class TypedArray {
 public:
  TypedArray(ElementType type, int64_t count)
      : type_(type), count_(count), bytes_(count * elementSize(type)) {}
  TypedArray(ElementType type, const Numbers& numbers) : TypedArray(type, std::ssize(numbers)) {
    cpu::convert(cpu::Isa::Baseline, ElementType::Float64, numbers.data(), type, data(), count_);
  }

  void* data() const { return bytes_.data(); }
  Numbers numbers() const {
    Numbers result(count_);
    cpu::convert(cpu::Isa::Baseline, type_, data(), ElementType::Float64, result.data(), count_);
    return result;
  }

 private:
  ElementType type_;
  int64_t count_;
  Guarded<std::byte> bytes_;
};

inline int64_t countOf(AxisShape shape) {
  return shape.outer * shape.axis * shape.inner;
}

inline std::string describe(ElementType type, AxisShape shape) {
  return std::string(nameOf(type)) + " [" + std::to_string(shape.outer) + ", " +
         std::to_string(shape.axis) + ", " + std::to_string(shape.inner) + "]";
}

/// Seeded, uniform between the bounds, and exact in `type`.
inline Numbers randomNumbers(ElementType type, int64_t count, double low, double high) {
  std::mt19937 generator(count);
  Numbers numbers(count);
  for (double& number : numbers) number = low + (high - low) * 0x1p-32 * double(generator());
  return TypedArray(type, numbers).numbers();
}

/// Replaces each line along the axis by `function(line)`, which has `resultLength` elements.
template <typename Function>
Numbers mapLines(const Numbers& x, AxisShape shape, int64_t resultLength,
                 const Function& function) {
  Numbers y(shape.outer * resultLength * shape.inner);
  Numbers line(shape.axis);
  for (int64_t outer = 0; outer < shape.outer; ++outer) {
    for (int64_t inner = 0; inner < shape.inner; ++inner) {
      for (int64_t index = 0; index < shape.axis; ++index) {
        line[index] = x[(outer * shape.axis + index) * shape.inner + inner];
      }
      const Numbers result = function(line);
      for (int64_t index = 0; index < resultLength; ++index) {
        y[(outer * resultLength + index) * shape.inner + inner] = result[index];
      }
    }
  }
  return y;
}

/// Each error may be `relative` times the expected size, plus `absolute`. NaN matches NaN.
inline void checkClose(const Numbers& actual, const Numbers& expected, double relative = 0,
                       double absolute = 0) {
  REQUIRE(actual.size() == expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    const double got = actual[index];
    const double wanted = expected[index];
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) && std::abs(got - wanted) <= relative * std::abs(wanted) + absolute) {
      continue;
    }
    FAIL("element " << index << " is " << got << ", not " << wanted);
  }
}

/// Checks `compute(context)` on every context, and that threads change none of its bits.
template <typename Compute>
void checkEverywhere(const Numbers& expected, double relative, double absolute,
                     const Compute& compute) {
  Numbers alone;
  forEachContext([&](const cpu::Context& context) {
    if (context.workers != nullptr) return checkClose(compute(context), alone);
    alone = compute(context);
    checkClose(alone, expected, relative, absolute);
  });
}

/// Runs a kernel object with exactly the scratch that it asks for.
template <typename Kernel, typename... Arguments>
auto runWithScratch(const Kernel& kernel, cpu::Context context, Arguments... arguments) {
  const Guarded<std::byte> scratch(kernel.scratchBytes(context.workerCount()));
  context.scratch = scratch.data();
  return kernel.run(context, arguments...);
}

/// One of each kind that some kernel treats in its own way.
inline std::vector<AxisShape> kindsOfShape() {
  return {{1, 1, 1},   {1, 16, 1},    {3, 7, 1},     {70, 3, 1},   {37, 10, 1}, {5, 33, 1},
          {9, 200, 1}, {70, 1031, 1}, {1, 70001, 1}, {75, 5, 3},   {2, 301, 2}, {1, 9001, 3},
          {3, 9, 17},  {2, 5, 2100},  {1, 600, 45},  {1, 70, 530}, {0, 4, 2},   {2, 4, 0}};
}

}  // namespace rlx::testing
