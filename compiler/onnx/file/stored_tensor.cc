#include "compiler/onnx/file/stored_tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "compiler/ir/dims/dim.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/onnx/graph/errors.h"

namespace rlx::compiler {
namespace {

constexpr int kByteBits = 8;
/// A few stored numbers must not be able to claim all memory.
constexpr int64_t kMaxSparseBytes = int64_t{1} << 33;

Tensor unpack(ElementType type, const Extents& shape, const std::byte* packed) {
  const int bits = traitsOf(type).bits;
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  Tensor tensor = Tensor::allocate(type, shape);
  std::byte* elements = tensor.mutableData();
  const int64_t count = tensor.count();
  for (int64_t index = 0; index < count; ++index) {
    elements[index] = (packed[index * bits / kByteBits] >> (index * bits % kByteBits)) & mask;
  }
  return tensor;
}

Tensor decodeDense(StoredTensor& stored, ExternalData& files) {
  const ElementType type = elementTypeNumbered(stored.typeNumber);
  if (type == ElementType::String) {
    const std::vector<std::string_view> strings(stored.strings.begin(), stored.strings.end());
    return stringTensor(stored.shape, strings);
  }
  const int64_t count = elementCount(stored.shape);
  const int bits = traitsOf(type).bits;
  const int64_t size = (count * bits + kByteBits - 1) / kByteBits;

  SharedBytes source;
  if (stored.external) {
    source = files.read(*stored.external, size);
  } else {
    const auto owner = std::make_shared<std::string>(std::move(stored.bytes));
    source = {owner, std::as_bytes(std::span(*owner))};
  }
  if (std::ssize(source.bytes) != size) {
    fail("it holds {} bytes, but {}{} takes {}", source.bytes.size(), nameOf(type),
         shapeText(shapeOf(stored.shape)), size);
  }

  const std::byte* data = source.bytes.data();
  if (bits < kByteBits) return unpack(type, stored.shape, data);
  if (type == ElementType::Bool) {
    // Kernels rely on true being 1.
    return Tensor(ElementType::Uint8, stored.shape, source.owner, data).converted(type);
  }
  if (count == 0 || reinterpret_cast<uintptr_t>(data) % elementSize(type) != 0) {
    return Tensor::copyOf(type, stored.shape, data);
  }
  return {type, stored.shape, source.owner, data};
}

Tensor decodeSparse(const StoredTensor& stored, ExternalData& files) {
  const Tensor values = decodeDense(*stored.sparseValues, files);
  const int size = elementSize(values.type());
  if (elementCount(stored.shape) * size > kMaxSparseBytes) {
    fail("made dense, it would take over {} bytes", kMaxSparseBytes);
  }
  Tensor dense = Tensor::allocate(values.type(), stored.shape);
  if (values.count() == 0) return dense;

  // Each value has either one row-major position or one index for each axis.
  const Tensor indexTensor = decodeDense(*stored.sparseIndices, files);
  const Extents extents = indexTensor.rank() == 1 ? Extents{dense.count()} : stored.shape;
  const std::vector<int64_t> indices = indexTensor.integers();
  if (std::ssize(indices) != values.count() * std::ssize(extents)) {
    fail("it has {} indices for {} values", indices.size(), values.count());
  }
  auto index = indices.begin();
  for (int64_t value = 0; value < values.count(); ++value) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*index < 0 || *index >= extent) fail("its index {} is outside [0, {})", *index, extent);
      position = position * extent + *index++;
    }
    std::memcpy(dense.mutableData() + position * size, values.data() + value * size, size);
  }
  return dense;
}

}  // namespace

ElementType elementTypeNumbered(int64_t number) {
  constexpr int64_t kString = 8;
  constexpr int64_t kComplex64 = 14;
  constexpr int64_t kComplex128 = 15;
  if (number == kString) return ElementType::String;
  if (number == kComplex64 || number == kComplex128) fail("complex tensors are not supported");
  constexpr int64_t kFloat6E2m3 = 27;
  constexpr int64_t kFloat6E3m2 = 28;
  if (number == kFloat6E2m3 || number == kFloat6E3m2) {
    fail("float6{} tensors are not supported", number == kFloat6E2m3 ? "e2m3" : "e3m2");
  }
  if (!std::in_range<uint8_t>(number) || !isValid(static_cast<ElementType>(number))) {
    fail("{} is not the number of an element type", number);
  }
  return static_cast<ElementType>(number);
}

const Tensor& StoredTensor::decode(ExternalData& files) {
  if (decoded) return *decoded;
  try {
    if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
      fail("its shape {} has a negative extent", shapeText(shapeOf(shape)));
    }
    return decoded.emplace(sparseValues ? decodeSparse(*this, files) : decodeDense(*this, files));
  } catch (const CompileError& error) {
    if (name.empty()) throw FatalError(text("a constant: {}", error.what()));
    throw FatalError(text("tensor \"{}\": {}", name, error.what()), true);
  }
}

}  // namespace rlx::compiler
