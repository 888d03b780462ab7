#include "compiler/stablehlo/reader/module.h"

#include <algorithm>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler::stablehlo {

std::string Position::text() const {
  return compiler::text("line {}, column {}", line, column);
}

bool TensorType::isStatic() const {
  return std::ranges::count(shape, kDynamic) == 0;
}

std::string TensorType::text() const {
  std::string extents;
  for (const int64_t extent : shape) {
    if (!extents.empty()) extents += ", ";
    extents += extent == kDynamic ? "?" : std::to_string(extent);
  }
  if (isComplex) return compiler::text("complex{}[{}]", 2 * traitsOf(element).bits, extents);
  return compiler::text("{}[{}]", nameOf(element), extents);
}

const Attribute* Attribute::find(std::string_view name) const {
  return kind == Kind::Dictionary ? findAttribute(*entries, name) : nullptr;
}

Attribute integerAttribute(int64_t value) {
  return {.kind = Attribute::Kind::Integer, .integer = value};
}

Attribute wordAttribute(std::string word) {
  return {.kind = Attribute::Kind::Word, .word = std::make_shared<std::string>(std::move(word))};
}

Attribute listAttribute(const Extents& values) {
  auto entries = std::make_shared<Attributes>();
  for (const int64_t value : values) entries->push_back({{}, integerAttribute(value)});
  return {.kind = Attribute::Kind::List, .entries = std::move(entries)};
}

const Attribute* findAttribute(const Attributes& attributes, std::string_view name) {
  for (const NamedAttribute& attribute : attributes) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

}  // namespace rlx::compiler::stablehlo
