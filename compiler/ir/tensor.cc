#include "compiler/ir/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "compiler/error.h"
#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/elementwise/copy.h"

namespace rlx::compiler {
namespace {

template <typename T>
std::vector<T> elementsOf(const Tensor& tensor) {
  const Tensor dense = tensor.dense();
  return {dense.data<T>(), dense.data<T>() + dense.count()};
}

void appendBytes(std::string& target, const void* data, size_t size) {
  target.append(static_cast<const char*>(data), size);
}

}  // namespace

int64_t elementCount(std::span<const int64_t> extents) {
  if (std::ranges::find(extents, 0) != extents.end()) return 0;
  // Leaves room to multiply by an element size.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t extent : extents) {
    if (extent < 0) fail("a tensor has the negative extent {}", extent);
    if (__builtin_mul_overflow(count, extent, &count) || count > kMaxElements) {
      fail("a tensor has more than 2^56 elements");
    }
  }
  return count;
}

Extents denseStrides(std::span<const int64_t> extents) {
  Extents strides(extents.size(), 1);
  if (elementCount(extents) == 0) return strides;
  for (size_t axis = extents.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  }
  return strides;
}

Tensor::Tensor(ElementType type, Extents shape, std::shared_ptr<const void> owner, const void* data)
    : type_(type),
      shape_(std::move(shape)),
      strides_(denseStrides(shape_)),
      owner_(std::move(owner)),
      data_(static_cast<const std::byte*>(data)) {
  if (rank() > kMaxRank) fail("a tensor has rank {}; the limit is {}", rank(), kMaxRank);
}

Tensor Tensor::allocate(ElementType type, Extents shape) {
  void* data = std::calloc(std::max<int64_t>(elementCount(shape), 1), elementSize(type));
  if (data == nullptr) throw std::bad_alloc();
  return {type, std::move(shape), std::shared_ptr<void>(data, &std::free), data};
}

Tensor Tensor::copyOf(ElementType type, Extents shape, const void* data) {
  Tensor tensor = allocate(type, std::move(shape));
  if (tensor.count() > 0) std::memcpy(tensor.mutableData(), data, tensor.denseBytes());
  return tensor;
}

Tensor Tensor::fromIntegers(ElementType type, Extents shape, std::span<const int64_t> values) {
  if (elementCount(shape) != std::ssize(values)) fail("a constant's shape doesn't fit its values");
  return copyOf(ElementType::Int64, std::move(shape), values.data()).converted(type);
}

Tensor Tensor::fromDoubles(ElementType type, Extents shape, std::span<const double> values) {
  if (elementCount(shape) != std::ssize(values)) fail("a constant's shape doesn't fit its values");
  return copyOf(ElementType::Float64, std::move(shape), values.data()).converted(type);
}

bool Tensor::isDense() const {
  if (count() == 0) return true;
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return false;
    expected *= shape_[axis];
  }
  return true;
}

Tensor Tensor::view(Extents shape, Extents strides, int64_t offset) const {
  Tensor result = *this;
  result.shape_ = std::move(shape);
  result.strides_ = std::move(strides);
  if (result.count() > 0) result.data_ += offset * elementSize(type_);
  return result;
}

Tensor Tensor::withoutRepeats() const {
  Extents shape = shape_;
  for (int axis = 0; axis < rank(); ++axis) {
    if (strides_[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  return view(std::move(shape), strides_);
}

Tensor Tensor::dense() const {
  if (isDense()) return view(shape_, denseStrides(shape_));
  Tensor result = allocate(type_, shape_);
  copyTo(result.mutableData());
  return result;
}

Tensor Tensor::reshaped(Extents shape) const {
  if (elementCount(shape) != count()) fail("a constant can't take a shape of another size");
  Extents strides = denseStrides(shape);
  return dense().view(std::move(shape), std::move(strides));
}

Tensor Tensor::converted(ElementType type) const {
  if (type == type_) return *this;
  if (type == ElementType::String || type_ == ElementType::String) {
    fail("{} is given where {} is needed", nameOf(type_), nameOf(type));
  }
  Tensor result = allocate(type, shape_);
  cpu::convert(cpu::Isa::Baseline, type_, dense().data(), type, result.mutableData(), count());
  return result;
}

void Tensor::copyTo(void* denseTarget) const {
  if (count() == 0) return;
  cpu::CopyShape copy{};
  copy.rank = rank();
  copy.elementSize = elementSize(type_);
  std::ranges::copy(shape_, copy.extents.begin());
  std::ranges::copy(strides_, copy.sourceStrides.begin());
  std::ranges::copy(denseStrides(shape_), copy.targetStrides.begin());
  cpu::StridedCopy(copy, cpu::bestIsa()).run({.isa = cpu::bestIsa()}, data_, denseTarget);
}

std::vector<int64_t> Tensor::integers() const {
  return elementsOf<int64_t>(converted(ElementType::Int64));
}

std::vector<double> Tensor::doubles() const {
  return elementsOf<double>(converted(ElementType::Float64));
}

std::string Tensor::identity() const {
  constexpr int64_t kMaxComparedBytes = 512;
  std::string key = {static_cast<char>(type_), static_cast<char>(rank())};
  for (const int64_t extent : shape_) appendBytes(key, &extent, sizeof extent);
  if (denseBytes() <= kMaxComparedBytes) {
    appendBytes(key, dense().data(), denseBytes());
    return key;
  }
  for (const int64_t stride : strides_) appendBytes(key, &stride, sizeof stride);
  appendBytes(key, static_cast<const void*>(&data_), sizeof data_);
  return key;
}

}  // namespace rlx::compiler
