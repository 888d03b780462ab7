#include "runtime/session/input_shape.h"

#include "runtime/execution/thunk.h"

namespace rlx::runtime {
namespace {

[[noreturn, gnu::cold]] void failShape(const fb::Input& input, std::span<const int64_t> shape,
                                       const char* detail = "") {
  fail(RLX_INVALID_ARGUMENT, "input \"%s\" has shape %s, but the plan takes %s%s",
       input.name()->c_str(), shapeText(shape).c_str(), declaredShape(input).c_str(), detail);
}

[[noreturn, gnu::cold]] void failBounds(const fb::Input& input, std::span<const int64_t> shape,
                                        const fb::Dimension& dimension) {
  if (dimension.name()->empty()) failShape(input, shape);
  const std::string detail = " with " + dimension.name()->str() + " from " +
                             std::to_string(dimension.min()) + " to " +
                             std::to_string(dimension.max());
  failShape(input, shape, detail.c_str());
}

}  // namespace

[[gnu::cold]] std::string declaredShape(const fb::Input& input) {
  std::string text;
  for (const fb::Dimension* dimension : *input.dimensions()) {
    if (!text.empty()) text += ", ";
    text +=
        !dimension->name()->empty() ? dimension->name()->str() : std::to_string(dimension->min());
  }
  return "[" + text + "]";
}

int64_t bytesOfInput(const fb::Input& input, const rlx_tensor& tensor) {
  const char* name = input.name()->c_str();
  const auto type = static_cast<ElementType>(input.elementType());
  if (static_cast<int>(tensor.dtype) != input.elementType()) {
    fail(RLX_INVALID_ARGUMENT, "input \"%s\" has type %s, but the plan takes %s", name,
         rlx_dtype_name(tensor.dtype), rlx_dtype_name(static_cast<rlx_dtype>(type)));
  }
  if (tensor.rank > 0 && tensor.shape == nullptr) {
    fail(RLX_INVALID_ARGUMENT, "input \"%s\" has a null shape", name);
  }
  const std::span<const int64_t> shape(tensor.shape, tensor.rank);
  if (shape.size() != input.dimensions()->size()) failShape(input, shape);
  int64_t bytes = elementSize(type);
  for (uint32_t axis = 0; axis < shape.size(); ++axis) {
    const fb::Dimension& dimension = *input.dimensions()->Get(axis);
    if (shape[axis] < 0) failShape(input, shape);
    if (shape[axis] < dimension.min() || shape[axis] > dimension.max()) {
      failBounds(input, shape, dimension);
    }
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes) || bytes > kMaxBufferBytes) {
      failShape(input, shape, " of a possible size");
    }
  }
  return bytes;
}

}  // namespace rlx::runtime
