#include "compiler/signature/input_types.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "compiler/error.h"
#include "compiler/signature/complex.h"

namespace rlx::compiler {
namespace {

std::string declaredShapeText(const std::vector<ShapeEntry>& shape) {
  std::string out;
  for (const ShapeEntry& entry : shape) {
    const auto* name = std::get_if<std::string>(&entry);
    if (!out.empty()) out += ", ";
    if (name == nullptr) out += std::to_string(std::get<int64_t>(entry));
    if (name != nullptr) out += name->empty() ? "?" : *name;
  }
  return "[" + out + "]";
}

/// Whether the ranks agree, and the extents wherever both shapes fix them.
bool agree(const std::vector<ShapeEntry>& a, const std::vector<ShapeEntry>& b) {
  return std::ranges::equal(a, b, [](const ShapeEntry& x, const ShapeEntry& y) {
    return !std::holds_alternative<int64_t>(x) || !std::holds_alternative<int64_t>(y) || x == y;
  });
}

/// A void array arrives as unsigned integers, and stands for any type of its width that NumPy
/// lacks.
Tensor typed(const Tensor& bits, ElementType element) {
  if (element < ElementType::Bfloat16 || elementSize(element) != elementSize(bits.type())) {
    fail("it is {}, but the array that --const gives is void{}", nameOf(element),
         traitsOf(bits.type()).bits);
  }
  Tensor tensor = Tensor::copyOf(element, bits.shape(), bits.dense().data());
  if (const int used = traitsOf(element).bits; used < 8) {
    for (std::byte& byte : std::span(tensor.mutableData(), tensor.count())) {
      byte &= static_cast<std::byte>((1 << used) - 1);
    }
  }
  return tensor;
}

void requireFloat32Range(const Tensor& tensor) {
  for (const double value : tensor.doubles()) {
    if (std::isfinite(value) && std::isinf(static_cast<float>(value))) {
      fail("it is float32, which can't hold the value {} that --const gives", value);
    }
  }
}

}  // namespace

InputTypes::InputTypes(DimContext& context, const SignatureOptions& options, Notice notice)
    : context_(context), options_(options), notice_(std::move(notice)) {
  for (const auto& [name, shape] : options.shapes) noteNames(shape);
}

void InputTypes::noteNames(const std::vector<ShapeEntry>& shape) {
  for (const ShapeEntry& entry : shape) {
    const auto* name = std::get_if<std::string>(&entry);
    if (name != nullptr && !name->empty()) names_.insert(*name);
  }
}

const std::vector<ShapeEntry>* InputTypes::entriesOf(const DeclaredInput& input) const {
  const auto given = options_.shapes.find(input.name);
  if (given != options_.shapes.end()) return &given->second;
  return input.shape ? &*input.shape : nullptr;
}

Shape InputTypes::shapeOf(const DeclaredInput& input, const std::optional<Tensor>& fallback) {
  const std::vector<ShapeEntry>* entries = entriesOf(input);
  if (entries == nullptr && fallback) return compiler::shapeOf(fallback->shape());
  if (entries == nullptr) {
    fail("the model doesn't say what rank it has\n  give its shape, as in --shape {}=Nx3x224x224",
         input.name);
  }
  if (entries->size() > kMaxRank)
    fail("its rank is {}; the limit is {}", entries->size(), kMaxRank);
  if (input.shape && !agree(*input.shape, *entries)) {
    const std::string change = text("the model declares {}, but --shape gives {}",
                                    declaredShapeText(*input.shape), declaredShapeText(*entries));
    // Exporters also declare a scalar where they know no shape.
    if (!input.shape->empty() && input.shape->size() != entries->size()) {
      fail("{}, which has another rank", change);
    }
    if (notice_) notice_(text("input \"{}\": {}", input.name, change));
  }
  Shape shape;
  for (const ShapeEntry& entry : *entries) {
    if (const auto* name = std::get_if<std::string>(&entry)) {
      shape.push_back(dimNamed(name->empty() ? newName(input.name, shape.size()) : *name));
      continue;
    }
    const int64_t extent = std::get<int64_t>(entry);
    if (extent < 0 || extent > kMaxExtent) fail("its extent {} is outside [0, 2^40]", extent);
    shape.emplace_back(extent);
  }
  return shape;
}

std::string InputTypes::newName(const std::string& input, size_t axis) {
  std::string name = text("{}_dim{}", input, axis);
  while (!names_.insert(name).second) name += '_';
  return name;
}

Dim InputTypes::dimNamed(const std::string& name) {
  if (const auto found = dims_.find(name); found != dims_.end()) return found->second;
  Range range{0, kMaxExtent};
  if (const auto given = options_.dims.find(name); given != options_.dims.end()) {
    range = {given->second.min, given->second.max};
    if (range.lower < 0 || range.lower > range.upper || range.upper > kMaxExtent) {
      fail("--dim {}: {}..{} is not a range within [0, 2^40]", name, range.lower, range.upper);
    }
  }
  const bool isFixed = range.lower == range.upper;
  return dims_[name] = isFixed ? Dim(range.lower) : context_.symbol(name, range);
}

void InputTypes::requireFit(const DeclaredInput& input, const Tensor& tensor,
                            std::string_view what) const {
  const std::vector<ShapeEntry>* entries = entriesOf(input);
  const std::vector<ShapeEntry> actual(tensor.shape().begin(), tensor.shape().end());
  if (tensor.type() == input.element && (entries == nullptr || agree(*entries, actual))) return;
  fail("it is {}{}, but {} is {}{}", nameOf(input.element),
       entries != nullptr ? declaredShapeText(*entries) : "", what, nameOf(tensor.type()),
       declaredShapeText(actual));
}

Tensor InputTypes::frozenValue(const DeclaredInput& input, Tensor tensor) const {
  using enum ElementType;
  const ElementType wanted = input.element;
  const ElementType given = tensor.type();
  if (options_.untypedConstants.contains(input.name)) {
    tensor = typed(tensor, wanted);
  } else if ((given == Float64 && wanted == Float32) || (given == Int32 && wanted == Int64)) {
    if (given == Float64) requireFloat32Range(tensor);
    if (notice_)
      notice_(
          text("input \"{}\": converted from {} to {}", input.name, nameOf(given), nameOf(wanted)));
    tensor = tensor.converted(wanted);
  }
  const auto file = options_.offeredConstants.find(input.name);
  requireFit(input, tensor,
             file == options_.offeredConstants.end() ? "the array that --const gives"
                                                     : text("its array in {}", file->second));
  return asParts(tensor);
}

void InputTypes::requireDimsKnown() const {
  for (const auto& [name, bounds] : options_.dims) {
    if (names_.contains(name)) continue;
    fail("--dim {}: no input has a dimension of that name\n  the model's dimensions: {}", name,
         listText({names_.begin(), names_.end()}));
  }
}

SignatureOptions withoutStrayConstants(SignatureOptions options,
                                       const std::vector<std::string>& names,
                                       const Notice& notice) {
  const std::set<std::string_view> known(names.begin(), names.end());
  std::map<std::string, std::vector<std::string>> straysByFile;
  std::set<std::string> usedFiles;
  for (const auto& [name, file] : options.offeredConstants) {
    if (known.contains(name)) {
      usedFiles.insert(file);
    } else {
      straysByFile[file].push_back(name);
      options.constants.erase(name);
    }
  }
  for (const auto& [file, strays] : straysByFile) {
    if (!usedFiles.contains(file)) {
      fail("{}: none of its arrays is named as an input\n  its arrays: {}\n  the inputs: {}", file,
           listText(strays), listText(names));
    }
    if (notice) notice(text("{}: passed over what names no input: {}", file, listText(strays)));
  }
  return options;
}

std::string listText(const std::vector<std::string>& names) {
  constexpr size_t kMaxListed = 12;
  std::string out;
  for (size_t index = 0; index < std::min(names.size(), kMaxListed); ++index) {
    out += text("{}\"{}\"", index == 0 ? "" : ", ", names[index]);
  }
  if (names.size() > kMaxListed) out += text(" and {} more", names.size() - kMaxListed);
  return names.empty() ? "none" : out;
}

}  // namespace rlx::compiler
