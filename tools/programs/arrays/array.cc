#include "tools/programs/arrays/array.h"

#include <new>

#include "runtime/system/error.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/files/memory_limit.h"

namespace rlx::tools {
namespace {

constexpr std::align_val_t kAlignment{64};

}  // namespace

size_t byteCountOf(ElementType type, std::span<const int64_t> shape) {
  auto bytes = static_cast<int64_t>(rlx_dtype_size(static_cast<rlx_dtype>(type)));
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent == 0) {
      empty = true;
    } else if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      fail("the shape {} is too large for an array", runtime::shapeText(shape));
    }
  }
  return empty ? 0 : bytes;
}

Array::Array(ElementType type, std::vector<int64_t> shape)
    : type_(type), shape_(std::move(shape)), byteCount_(byteCountOf(type, shape_)) {
  requireMemory(byteCount_);
  data_.reset(static_cast<std::byte*>(::operator new(byteCount_, kAlignment, std::nothrow)));
  if (!data_) fail("out of memory: the array needs {} bytes", byteCount_);
}

Array Array::untyped(int elementBytes, std::vector<int64_t> shape) {
  Array array(elementBytes == 1 ? ElementType::Uint8 : ElementType::Uint16, std::move(shape));
  array.untyped_ = true;
  return array;
}

Array Array::ofStrings(std::vector<int64_t> shape, std::vector<std::string> strings) {
  Array array(ElementType::String, std::move(shape));
  array.strings_ = std::move(strings);
  size_t index = 0;
  for (rlx_string& element : array.elements<rlx_string>()) {
    const std::string& string = array.strings_.at(index++);
    element = {string.data(), string.size()};
  }
  return array;
}

std::vector<std::string_view> stringsOf(const rlx_tensor& tensor) {
  std::vector<std::string_view> strings;
  for (const auto& [data, size] :
       std::span(static_cast<const rlx_string*>(tensor.data), countOf(tensor))) {
    strings.emplace_back(data, size);
  }
  return strings;
}

std::string Array::typeName() const {
  return untyped_ ? fmt::format("void{}", traitsOf(type_).bits) : std::string(nameOf(type_));
}

void Array::reinterpret(ElementType type) {
  type_ = type;
  untyped_ = false;
  if (type == ElementType::Bool) {
    for (uint8_t& element : elements<uint8_t>()) element = element != 0 ? 1 : 0;
  }
  const int bits = traitsOf(type).bits;
  if (bits >= 8) return;
  for (uint8_t& element : elements<uint8_t>()) element &= (1U << bits) - 1;
}

rlx_tensor Array::view() const {
  return {.dtype = static_cast<rlx_dtype>(type_),
          .rank = shape_.size(),
          .shape = shape_.data(),
          .data = data()};
}

void Array::Release::operator()(std::byte* data) const {
  ::operator delete(data, kAlignment);
}

}  // namespace rlx::tools
