#include "tools/programs/arrays/npy_header.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

struct NumpyType {
  std::string_view code;
  ElementType type;
};

constexpr auto kNumpyTypes = std::to_array<NumpyType>({
    {.code = "b1", .type = ElementType::Bool},
    {.code = "i1", .type = ElementType::Int8},
    {.code = "i2", .type = ElementType::Int16},
    {.code = "i4", .type = ElementType::Int32},
    {.code = "i8", .type = ElementType::Int64},
    {.code = "u1", .type = ElementType::Uint8},
    {.code = "u2", .type = ElementType::Uint16},
    {.code = "u4", .type = ElementType::Uint32},
    {.code = "u8", .type = ElementType::Uint64},
    {.code = "f2", .type = ElementType::Float16},
    {.code = "f4", .type = ElementType::Float32},
    {.code = "f8", .type = ElementType::Float64},
    {.code = "c8", .type = ElementType::Complex64},
    {.code = "c16", .type = ElementType::Complex128},
});

[[noreturn]] void failUnsupported(std::string_view elements) {
  fail(
      "the array holds {}, which a tensor can't\n  save plain numbers, as in "
      "numpy.save(file, numpy.asarray(values, numpy.float32)), or strings with array.astype(str)",
      elements);
}

void readDescriptor(std::string_view descriptor, NpyHeader& header) {
  std::string_view code = descriptor;
  header.bigEndian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);

  const auto* known = std::ranges::find(kNumpyTypes, code, &NumpyType::code);
  if (known != kNumpyTypes.end()) {
    header.type = known->type;
    return;
  }
  // NumPy saves every `ml_dtypes` type as void, except this one. It also reads their names.
  if (code == "f1") code = nameOf(ElementType::Float8E5m2);
  for (auto type = ElementType::Bfloat16; isValid(type);
       type = static_cast<ElementType>(static_cast<int>(type) + 1)) {
    if (code != nameOf(type)) continue;
    header.type = type;
    return;
  }
  if (code == "V1" || code == "V2") {
    header.type = code == "V2" ? ElementType::Uint16 : ElementType::Uint8;
    header.untyped = true;
    return;
  }
  if (code.starts_with('U') || code.starts_with('S')) {
    const char* end = std::to_address(code.end());
    const auto [stop, error] = std::from_chars(&code.front() + 1, end, header.characters);
    if (error == std::errc() && stop == end && header.characters >= 0) {
      header.type = ElementType::String;
      header.characterBytes = code.starts_with('U') ? 4 : 1;
      return;
    }
  }
  switch (code.empty() ? '\0' : code.front()) {
    case 'O': failUnsupported("pickled Python objects");
    case 'M':
    case 'm': failUnsupported("dates or durations");
    default: failUnsupported(fmt::format("elements of the NumPy type \"{}\"", descriptor));
  }
}

/// Reads the few Python literals that a header has. Spaces between them are skipped.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skipSpaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) failExpecting(fmt::format("\"{}\"", token));
  }

  std::string_view string() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view content = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(content.size());
    expect(quote);
    return content;
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  std::vector<int64_t> extents() {
    std::vector<int64_t> shape;
    expect("(");
    for (bool more = !take(")"); more; more = continues(")")) shape.push_back(extent());
    return shape;
  }

  /// After an item of a list: whether another follows before `closer`.
  bool continues(std::string_view closer) {
    if (take(",")) return !take(closer);
    expect(closer);
    return false;
  }

 private:
  int64_t extent() {
    skipSpaces();
    int64_t value = 0;
    const char* start = std::to_address(rest_.begin());
    const auto [stop, error] = std::from_chars(start, std::to_address(rest_.end()), value);
    if (error != std::errc() || value < 0) failExpecting("an extent from 0 to 2^63");
    rest_.remove_prefix(stop - start);
    take("L");  // Python 2's long integers.
    return value;
  }

  void skipSpaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void failExpecting(std::string_view expectation) const {
    fail("the .npy header is damaged: expected {} at \"{}\"", expectation,
         rest_.substr(0, std::min<size_t>(rest_.find('\n'), 24)));
  }

  std::string_view rest_;
};

}  // namespace

NpyHeader parseNpyHeader(std::string_view dictionary) {
  NpyHeader header;
  std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
  Literals literals(dictionary);
  literals.expect("{");
  for (bool more = !literals.take("}"); more; more = literals.continues("}")) {
    const std::string_view key = literals.string();
    literals.expect(":");
    if (std::erase(missing, key) == 0) fail("the .npy header is damaged: stray key \"{}\"", key);
    if (key == "shape") {
      header.shape = literals.extents();
    } else if (key == "fortran_order") {
      header.fortranOrder = literals.boolean();
    } else {
      if (literals.take("[")) failUnsupported("records with named fields");
      readDescriptor(literals.string(), header);
    }
  }
  if (!missing.empty()) fail("the .npy header is damaged: it lacks \"{}\"", missing.front());
  if (header.shape.size() > kMaxRank) {
    fail("the array has {} axes, and a tensor has at most {}", header.shape.size(), kMaxRank);
  }
  return header;
}

std::string formatNpyHeader(ElementType type, std::span<const int64_t> shape, int64_t characters) {
  const auto* known = std::ranges::find(kNumpyTypes, type, &NumpyType::type);
  std::string descriptor =
      known == kNumpyTypes.end()
          ? fmt::format("|V{}", elementSize(type))
          : fmt::format("{}{}", elementSize(type) == 1 ? '|' : '<', known->code);
  if (type == ElementType::String) descriptor = fmt::format("<U{}", characters);
  std::string extents;
  for (const int64_t extent : shape) extents += fmt::format("{}, ", extent);
  return fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descriptor,
                     extents);
}

bool isNumpyType(ElementType type) {
  return std::ranges::find(kNumpyTypes, type, &NumpyType::type) != kNumpyTypes.end();
}

}  // namespace rlx::tools
