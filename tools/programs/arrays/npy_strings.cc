#include "tools/programs/arrays/npy_strings.h"

#include <algorithm>
#include <locale>
#include <optional>

#include "kernels/cpu/text/characters.h"
#include "runtime/text/quoted.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/files/memory_limit.h"

namespace rlx::tools {
namespace {

/// Between UTF-32 and UTF-8, in any locale.
const auto& codec() {
  return std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
}

/// Empty for what is not valid Unicode.
std::optional<std::string> narrowed(std::u32string_view wide) {
  std::string text(wide.size() * sizeof(char32_t), '\0');
  auto* start = reinterpret_cast<char8_t*>(text.data());
  std::mbstate_t state{};
  const char32_t* read = nullptr;
  char8_t* written = nullptr;
  const char32_t* end = std::to_address(wide.end());
  codec().out(state, end - wide.size(), end, read, start, start + text.size(), written);
  text.resize(written - start);
  return read == end && cpu::countCharacters(text) ? std::optional(text) : std::nullopt;
}

/// The text is UTF-8, and fits.
void widen(std::string_view text, std::span<char32_t> room) {
  const auto* end = reinterpret_cast<const char8_t*>(std::to_address(text.end()));
  std::mbstate_t state{};
  const char8_t* read = nullptr;
  char32_t* written = nullptr;
  codec().in(state, end - text.size(), end, read, room.data(), room.data() + room.size(), written);
}

template <typename Character>
std::basic_string_view<Character> readUnpadded(ByteSource& source,
                                               std::basic_string<Character>& room) {
  source.read(room.data(), room.size() * sizeof(Character));
  return {room.data(), room.find_last_not_of(Character{0}) + 1};
}

/// The row-major place of the element that is stored at `index` with its first axis fastest.
size_t placeOfFortran(size_t index, size_t count, std::span<const int64_t> shape) {
  size_t place = 0;
  for (const int64_t extent : shape) {
    count /= extent;
    place += index % extent * count;
    index /= extent;
  }
  return place;
}

}  // namespace

uint64_t storedBytesOfStrings(const NpyHeader& header) {
  std::vector<int64_t> extents = header.shape;
  extents.push_back(header.characters);
  return byteCountOf(header.characterBytes == 1 ? ElementType::Uint8 : ElementType::Uint32,
                     extents);
}

Array readStrings(ByteSource& source, const NpyHeader& header) {
  const size_t count = byteCountOf(ElementType::String, header.shape) / sizeof(rlx_string);
  requireMemory(byteCountOf(ElementType::Uint8, std::array<int64_t, 2>{static_cast<int64_t>(count),
                                                                       sizeof(std::string)}));
  requireMemory(source.remaining());
  std::vector<std::string> strings(count);
  const size_t width = count > 0 ? header.characters : 0;
  std::string bytes(header.characterBytes == 1 ? width : 0, '\0');
  std::u32string codes(width - bytes.size(), U'\0');
  for (size_t index = 0; index < count && width > 0; ++index) {
    std::string& string =
        strings[header.fortranOrder ? placeOfFortran(index, count, header.shape) : index];
    if (codes.empty()) {
      string = readUnpadded(source, bytes);
      continue;
    }
    const std::u32string_view wide = readUnpadded(source, codes);
    for (char32_t& code : std::span(codes).first(header.bigEndian ? wide.size() : 0)) {
      code = __builtin_bswap32(code);
    }
    const std::optional<std::string> text = narrowed(wide);
    if (!text) fail("its string {} is not valid Unicode", index);
    string = *text;
  }
  return Array::ofStrings(header.shape, std::move(strings));
}

PaddedStrings paddedStrings(const rlx_tensor& tensor) {
  const std::vector<std::string_view> strings = stringsOf(tensor);
  int64_t widest = 1;
  for (const std::string_view string : strings) {
    const std::optional<size_t> characters = cpu::countCharacters(string);
    if (!characters || string.ends_with('\0')) {
      fail("the string {} {}, so a NumPy array can't hold it", runtime::quoted(string),
           characters ? "ends in a null character" : "is not UTF-8");
    }
    widest = std::max(widest, static_cast<int64_t>(*characters));
  }
  const size_t size = byteCountOf(ElementType::Uint32, std::array{std::ssize(strings), widest});
  requireMemory(size);
  const auto bytes = std::make_shared<std::string>(size, '\0');
  std::span room(reinterpret_cast<char32_t*>(bytes->data()), size / sizeof(char32_t));
  for (const std::string_view string : strings) {
    widen(string, room.first(widest));
    room = room.subspan(widest);
  }
  return {widest, bytes};
}

}  // namespace rlx::tools
