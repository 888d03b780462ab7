#include "compiler/weights/tensor_pool.h"

#include <algorithm>
#include <cstring>

namespace rlx::compiler {
namespace {

/// The type, the shape and some elements from all over the tensor.
std::string sampleOf(const Tensor& tensor) {
  constexpr int64_t kSamples = 16;
  constexpr uint64_t kGoldenStep = 0x9E3779B97F4A7C15;
  std::string sample(nameOf(tensor.type()));
  for (const int64_t extent : tensor.shape()) sample += ' ' + std::to_string(extent);
  const int64_t size = elementSize(tensor.type());
  for (uint64_t number = 0; number < kSamples; ++number) {
    auto position = static_cast<int64_t>(number * kGoldenStep % tensor.count());
    int64_t offset = 0;
    for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
      offset += position % tensor.shape()[axis] * tensor.strides()[axis];
      position /= tensor.shape()[axis];
    }
    sample.append(tensor.data<char>() + offset * size, size);
  }
  return sample;
}

/// Compares a slab at a time, so that a strided tensor is never copied whole.
bool haveEqualBits(const Tensor& a, const Tensor& b) {
  constexpr int64_t kSlabElements = int64_t{1} << 20;
  const int64_t rows = a.shape().front();
  const int64_t step = std::max<int64_t>(1, kSlabElements / (a.count() / rows));
  for (int64_t first = 0; first < rows; first += step) {
    Extents shape = a.shape();
    shape.front() = std::min(step, rows - first);
    const Tensor left = a.view(shape, a.strides(), first * a.strides().front()).dense();
    const Tensor right = b.view(shape, b.strides(), first * b.strides().front()).dense();
    if (std::memcmp(left.data(), right.data(), left.denseBytes()) != 0) return false;
  }
  return true;
}

}  // namespace

Tensor TensorPool::intern(const Tensor& tensor) {
  if (tensor.count() <= 1 || tensor.withoutRepeats().count() != tensor.count()) return tensor;
  const auto [entry, isNew] = byIdentity_.try_emplace(tensor.identity(), tensor);
  if (!isNew) return entry->second;
  seen_.push_back(tensor);
  std::vector<Tensor>& alike = bySample_[sampleOf(tensor)];
  // Constants that differ only here and there, such as one-hot rows, must not take quadratic time.
  constexpr size_t kMaxCompared = 8;
  const auto equal = std::ranges::find_if(
      alike, [&](const Tensor& other) { return haveEqualBits(tensor, other); });
  if (equal != alike.end()) {
    entry->second = *equal;
  } else if (alike.size() < kMaxCompared) {
    alike.push_back(tensor);
  }
  return entry->second;
}

}  // namespace rlx::compiler
