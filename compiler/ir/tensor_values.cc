#include "compiler/ir/tensor_values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "kernels/cpu/elementwise/convert.h"

namespace rlx::compiler {
namespace {

/// The distinct elements, densely and in any order. A transposed weight needs no copy for that.
Tensor elementsOf(const Tensor& tensor) {
  const Tensor distinct = tensor.withoutRepeats();
  std::vector<int> axes(distinct.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(),
                           [&](int axis) { return distinct.strides()[axis]; });
  Extents shape;
  Extents strides;
  for (const int axis : axes) {
    shape.push_back(distinct.shape()[axis]);
    strides.push_back(distinct.strides()[axis]);
  }
  return distinct.view(shape, strides).dense();
}

}  // namespace

Magnitudes magnitudesOf(const Tensor& tensor) {
  // Without their signs, floats are ordered as their bits are, and NaN comes last.
  constexpr auto kInfinite = std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity());
  constexpr auto kLeastNormal = std::bit_cast<uint32_t>(std::numeric_limits<float>::min());
  const Tensor elements = elementsOf(tensor);
  uint32_t least = kInfinite;
  uint32_t greatest = 0;
  for (const float number : std::span(elements.data<float>(), elements.count())) {
    const uint32_t bits = std::bit_cast<uint32_t>(std::abs(number));
    least = std::min(least, bits < kLeastNormal ? kInfinite : bits);
    greatest = std::max(greatest, bits);
  }
  return {std::bit_cast<float>(least), std::bit_cast<float>(std::min(greatest, kInfinite))};
}

bool isExactInFloat16(const Tensor& tensor) {
  using enum ElementType;
  constexpr int64_t kBlock = 1024;
  const Tensor elements = elementsOf(tensor);
  const int64_t total = elements.count();
  std::array<uint16_t, kBlock> narrow{};
  std::array<float, kBlock> back{};
  for (int64_t start = 0; start < total; start += kBlock) {
    const float* numbers = elements.data<float>() + start;
    const int64_t count = std::min(kBlock, total - start);
    cpu::convert(cpu::bestIsa(), Float32, numbers, Float16, narrow.data(), count);
    cpu::convert(cpu::bestIsa(), Float16, narrow.data(), Float32, back.data(), count);
    if (!std::equal(numbers, numbers + count, back.begin())) return false;
  }
  return true;
}

bool isStoredAsFloat16(const Tensor& matrix) {
  // A matrix that outgrows the second-level cache is read faster so.
  constexpr int64_t kFewestElements = int64_t{1} << 17;
  return matrix.count() >= kFewestElements && isExactInFloat16(matrix);
}

}  // namespace rlx::compiler
