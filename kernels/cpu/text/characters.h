// The characters of UTF-8 text. Nothing here depends on a locale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace rlx::cpu {

struct Character {
  char32_t code;
  size_t bytes;
};

/// The code of a byte that starts no valid sequence.
inline constexpr char32_t kNotUtf8 = 0x110000;

/// `text` is not empty.
Character firstCharacter(std::string_view text);
/// Empty unless all of the text is UTF-8.
std::optional<size_t> countCharacters(std::string_view text);
/// As Python's `str.isspace`.
bool isWhitespace(char32_t code);

enum class LetterCase : uint8_t { Lower, Upper };

/// No letter grows by more than half: some of two bytes have a partner of three.
constexpr size_t mostBytesInOtherCase(size_t bytes) {
  return bytes + bytes / 2;
}
/// Maps one character to one, and returns the bytes written. Empty unless the text is UTF-8.
std::optional<size_t> changeCase(std::string_view text, LetterCase wanted, char* target);

}  // namespace rlx::cpu
