#include "tools/programs/arrays/safetensors.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include <nlohmann/json.hpp>

#include "runtime/system/error.h"
#include "tools/programs/arrays/little_endian.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kLongestHeader = 100'000'000;  // The format's own limit.

struct NamedType {
  std::string_view name;
  ElementType type;
};

constexpr auto kTypes = std::to_array<NamedType>({
    {"BOOL", ElementType::Bool},
    {"I8", ElementType::Int8},
    {"I16", ElementType::Int16},
    {"I32", ElementType::Int32},
    {"I64", ElementType::Int64},
    {"U8", ElementType::Uint8},
    {"U16", ElementType::Uint16},
    {"U32", ElementType::Uint32},
    {"U64", ElementType::Uint64},
    {"F16", ElementType::Float16},
    {"BF16", ElementType::Bfloat16},
    {"F32", ElementType::Float32},
    {"F64", ElementType::Float64},
    {"C64", ElementType::Complex64},
    {"F8_E4M3", ElementType::Float8E4m3fn},
    {"F8_E4M3FNUZ", ElementType::Float8E4m3fnuz},
    {"F8_E5M2", ElementType::Float8E5m2},
    {"F8_E5M2FNUZ", ElementType::Float8E5m2fnuz},
    {"F8_E8M0", ElementType::Float8E8m0},
});

struct Entry {
  std::string name;
  ElementType type;
  std::vector<int64_t> shape;
  int64_t begin;  ///< These two count from the header's end.
  int64_t end;
};

std::vector<int64_t> sizesOf(const nlohmann::json& fields, const char* key) {
  const auto isSize = [](const nlohmann::json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= std::numeric_limits<int64_t>::max();
  };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() || !std::ranges::all_of(*list, isSize)) {
    fail("the header is damaged: \"{}\" must be a list of whole numbers", key);
  }
  return list->get<std::vector<int64_t>>();
}

ElementType elementTypeOf(const nlohmann::json& fields) {
  const auto word = fields.find("dtype");
  if (word == fields.end() || !word->is_string())
    fail("the header is damaged: it has no \"dtype\"");
  const auto name = word->get<std::string>();
  const auto* known = std::ranges::find(kTypes, name, &NamedType::name);
  if (known == kTypes.end()) fail("elements of the type \"{}\" are not supported", name);
  return known->type;
}

Entry entryOf(const std::string& name, const nlohmann::json& fields) {
  const ElementType type = elementTypeOf(fields);
  std::vector<int64_t> shape = sizesOf(fields, "shape");
  if (shape.size() > kMaxRank) {
    fail("the array has {} axes, and a tensor has at most {}", shape.size(), kMaxRank);
  }
  const std::vector<int64_t> offsets = sizesOf(fields, "data_offsets");
  if (offsets.size() != 2) fail("the header is damaged: \"data_offsets\" must be two numbers");
  const auto needed = static_cast<int64_t>(byteCountOf(type, shape));
  if (offsets[1] - offsets[0] != needed) {
    fail("{}{} takes {} bytes, but the header gives it {}", nameOf(type), runtime::shapeText(shape),
         needed, offsets[1] - offsets[0]);
  }
  return {name, type, std::move(shape), offsets[0], offsets[1]};
}

/// In the file's order. The format has them fill it, so they take no more memory than its size.
std::vector<Entry> entriesOf(const std::string& header, int64_t dataBytes) {
  const auto parsed = nlohmann::json::parse(header, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object()) fail("the .safetensors header is damaged: it is not a JSON object");
  std::vector<Entry> entries;
  for (auto item = parsed.begin(); item != parsed.end(); ++item) {
    if (item.key() == "__metadata__") continue;
    entries.push_back(
        at(fmt::format("entry \"{}\"", item.key()), [&] { return entryOf(item.key(), *item); }));
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      fail("entry \"{}\": the header is damaged: it starts at byte {}, not {}", entry.name,
           entry.begin, end);
    }
    end = entry.end;
  }
  if (end != dataBytes) {
    fail("the file {}: its arrays take {} bytes, and {} follow the header",
         end > dataBytes ? "is truncated" : "holds more than its header says", end, dataBytes);
  }
  return entries;
}

}  // namespace

bool startsAsSafetensors(std::string_view start) {
  return start.size() > kLengthBytes && start[kLengthBytes] == '{' &&
         start[kLengthBytes - 1] == '\0';
}

std::vector<std::pair<std::string, Array>> readSafetensors(const InputFile& file) {
  const uint64_t length = readLittleEndian(file.read(0, kLengthBytes));
  if (length > kLongestHeader)
    fail("the .safetensors header is damaged: it claims {} bytes", length);
  const uint64_t start = kLengthBytes + length;
  if (start > file.size()) fail("the file is truncated inside its .safetensors header");
  std::vector<std::pair<std::string, Array>> arrays;
  for (Entry& entry :
       entriesOf(file.read(kLengthBytes, length), static_cast<int64_t>(file.size() - start))) {
    Array array(entry.type, std::move(entry.shape));
    file.read(start + entry.begin, array.data(), array.byteCount());
    array.reinterpret(entry.type);
    arrays.emplace_back(std::move(entry.name), std::move(array));
  }
  return arrays;
}

}  // namespace rlx::tools
