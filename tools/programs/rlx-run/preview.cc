#include "tools/programs/rlx-run/preview.h"

#include <algorithm>
#include <complex>

#include <fmt/format.h>

#include "runtime/system/error.h"
#include "runtime/text/quoted.h"
#include "tools/programs/arrays/conversion.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

constexpr int64_t kMostValues = 16;

template <typename T>
std::vector<std::string> textsOf(const Array& array) {
  std::vector<std::string> texts;
  for (const T value : array.elements<T>()) texts.push_back(fmt::to_string(value));
  return texts;
}

template <typename Part>
std::vector<std::string> complexTextsOf(const Array& array) {
  std::vector<std::string> texts;
  for (const std::complex<Part> value : array.elements<std::complex<Part>>()) {
    texts.push_back(fmt::format("{}{:+}j", value.real(), value.imag()));
  }
  return texts;
}

std::vector<std::string> valueTexts(const rlx_tensor& tensor) {
  const ElementType type = typeOf(tensor.dtype);
  if (type == ElementType::String) {
    std::vector<std::string> texts;
    for (const std::string_view string : stringsOf(tensor))
      texts.push_back(runtime::quoted(string));
    return texts;
  }
  const bool isShownAsItIs = type == ElementType::Bool || isComplex(type);
  const Array wide = converted(tensor, isShownAsItIs ? type : computeTypeOf(type));
  switch (wide.type()) {
    case ElementType::Complex64: return complexTextsOf<float>(wide);
    case ElementType::Complex128: return complexTextsOf<double>(wide);
    case ElementType::Bool: return textsOf<bool>(wide);
    case ElementType::Float32: return textsOf<float>(wide);
    case ElementType::Float64: return textsOf<double>(wide);
    case ElementType::Uint64: return textsOf<uint64_t>(wide);
    default: return textsOf<int64_t>(wide);
  }
}

}  // namespace

std::string previewText(const NamedTensor& output) {
  const rlx_tensor& tensor = output.tensor;
  const ElementType type = typeOf(tensor.dtype);
  const int64_t count = countOf(tensor);
  const int64_t shown = std::min(count, kMostValues);
  std::vector<std::string> values =
      valueTexts({.dtype = tensor.dtype, .rank = 1, .shape = &shown, .data = tensor.data});
  if (shown < count) values.push_back(fmt::format("... ({} values)", count));
  return fmt::format("{}: {}{}\n  {}\n", printable(output.name), nameOf(type),
                     runtime::shapeText(shapeOf(tensor)), count == 0 ? "(empty)" : join(values));
}

}  // namespace rlx::tools
