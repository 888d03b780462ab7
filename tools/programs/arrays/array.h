#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/element_type.h"
#include "rlx/rlx.h"

namespace rlx::tools {

/// A dense row-major array that owns its elements.
class Array {
 public:
  /// The elements are not initialized. Fails for a size that memory can't hold.
  Array(ElementType type, std::vector<int64_t> shape);

  /// NumPy's void array, whose elements of one or two bytes get their type from `reinterpret`.
  static Array untyped(int elementBytes, std::vector<int64_t> shape);

  /// Its elements are rlx_string, and it keeps their bytes.
  static Array ofStrings(std::vector<int64_t> shape, std::vector<std::string> strings);

  /// For an untyped array, the unsigned integer of its width.
  ElementType type() const { return type_; }
  bool isUntyped() const { return untyped_; }
  /// As "float32" or "void16".
  std::string typeName() const;
  /// Gives the array a type of its width, and clears the bits that the type doesn't use. True
  /// becomes 1.
  void reinterpret(ElementType type);

  const std::vector<int64_t>& shape() const { return shape_; }
  size_t byteCount() const { return byteCount_; }
  std::byte* data() { return data_.get(); }
  const std::byte* data() const { return data_.get(); }

  template <typename T>
  std::span<T> elements() {
    return {reinterpret_cast<T*>(data()), byteCount_ / sizeof(T)};
  }
  template <typename T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(data()), byteCount_ / sizeof(T)};
  }

  rlx_tensor view() const;

 private:
  struct Release {
    void operator()(std::byte* data) const;
  };

  ElementType type_;
  bool untyped_ = false;
  std::vector<int64_t> shape_;
  size_t byteCount_;
  std::unique_ptr<std::byte, Release> data_;
  std::vector<std::string> strings_;
};

/// Fails where the extents' product overflows, even if another extent is 0.
size_t byteCountOf(ElementType type, std::span<const int64_t> shape);

inline ElementType typeOf(rlx_dtype dtype) {
  return static_cast<ElementType>(dtype);
}
inline std::span<const int64_t> shapeOf(const rlx_tensor& tensor) {
  return {tensor.shape, tensor.rank};
}
inline int64_t countOf(const rlx_tensor& tensor) {
  return static_cast<int64_t>(byteCountOf(ElementType::Uint8, shapeOf(tensor)));
}
/// Of a tensor of strings.
std::vector<std::string_view> stringsOf(const rlx_tensor& tensor);

}  // namespace rlx::tools
