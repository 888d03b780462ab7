#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/element_type.h"

namespace rlx::compiler {

using Extents = std::vector<int64_t>;

/// Throws CompileError where the product overflows.
int64_t elementCount(std::span<const int64_t> extents);
Extents denseStrides(std::span<const int64_t> extents);

/// An immutable array known at compile time. It is a strided view of shared storage, so that
/// transposing, slicing or broadcasting a weight copies nothing.
class Tensor {
 public:
  Tensor() = default;
  /// A dense tensor over `data`, which `owner` keeps alive and which is aligned to its elements.
  Tensor(ElementType type, Extents shape, std::shared_ptr<const void> owner, const void* data);

  /// A dense tensor of zeros, which its maker fills through `mutableData` before sharing it.
  static Tensor allocate(ElementType type, Extents shape);
  static Tensor copyOf(ElementType type, Extents shape, const void* data);
  /// The values converted to `type`, as Cast does.
  static Tensor fromIntegers(ElementType type, Extents shape, std::span<const int64_t> values);
  static Tensor fromDoubles(ElementType type, Extents shape, std::span<const double> values);

  ElementType type() const { return type_; }
  const Extents& shape() const { return shape_; }
  const Extents& strides() const { return strides_; }  ///< In elements; maybe zero or negative.
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t count() const { return elementCount(shape_); }
  int64_t denseBytes() const { return count() * elementSize(type_); }
  bool isDense() const;

  /// The first element.
  template <typename T = std::byte>
  const T* data() const {
    return reinterpret_cast<const T*>(data_);
  }
  template <typename T = std::byte>
  T* mutableData() {
    return const_cast<T*>(data<T>());
  }

  /// Another view of the same storage, starting `offset` elements from this one's first.
  Tensor view(Extents shape, Extents strides, int64_t offset = 0) const;
  /// With every broadcast axis cut to extent 1.
  Tensor withoutRepeats() const;
  /// These copy only where they must.
  Tensor dense() const;
  Tensor reshaped(Extents shape) const;
  Tensor converted(ElementType type) const;
  void copyTo(void* denseTarget) const;

  /// Every element in row-major order, converted as Cast does.
  std::vector<int64_t> integers() const;
  std::vector<double> doubles() const;

  /// Equal only for equal tensors while both are alive: by content for small ones, by storage for
  /// large ones.
  std::string identity() const;

 private:
  ElementType type_ = ElementType::Float32;
  Extents shape_;
  Extents strides_;
  std::shared_ptr<const void> owner_;
  const std::byte* data_ = nullptr;
};

}  // namespace rlx::compiler
