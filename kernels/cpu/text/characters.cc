#include "kernels/cpu/text/characters.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "kernels/cpu/text/case_tables.h"

namespace rlx::cpu {
namespace {

constexpr char32_t kFirstBeyondAscii = 0x80;
/// By the length of a sequence: the least code that needs so many bytes.
constexpr std::array<char32_t, 5> kLeastCodes = {0, 0, 0x80, 0x800, 0x10000};

bool isAscii(std::string_view text) {
  unsigned char all = 0;
  for (const char byte : text) all |= static_cast<unsigned char>(byte);
  return all < kFirstBeyondAscii;
}

char* append(char32_t code, char* target) {
  if (code < kFirstBeyondAscii) {
    *target = static_cast<char>(code);
    return target + 1;
  }
  const int bytes = code < kLeastCodes[3] ? 2 : code < kLeastCodes[4] ? 3 : 4;
  for (int index = bytes - 1; index > 0; --index, code >>= 6) {
    target[index] = static_cast<char>(0x80 | (code & 0x3F));
  }
  target[0] = static_cast<char>(0xF00 >> bytes | code);
  return target + bytes;
}

char32_t mapped(char32_t code, std::span<const CaseRun> runs) {
  const auto run = std::ranges::lower_bound(runs, code, {}, &CaseRun::last);
  const bool isInside = run != runs.end() && code >= run->first;
  return isInside && (code - run->first) % run->step == 0 ? code + run->shift : code;
}

}  // namespace

Character firstCharacter(std::string_view text) {
  constexpr Character kStray = {kNotUtf8, 1};
  const auto lead = static_cast<unsigned char>(text.front());
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return kStray;
  char32_t code = lead & 0x7F >> bytes;
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return kStray;
    code = code << 6 | (byte & 0x3F);
  }
  const bool isSurrogate = code >= 0xD800 && code < 0xE000;
  if (code < kLeastCodes[bytes] || code >= kNotUtf8 || isSurrogate) return kStray;
  return {code, bytes};
}

std::optional<size_t> countCharacters(std::string_view text) {
  if (isAscii(text)) return text.size();
  size_t count = 0;
  for (; !text.empty(); ++count) {
    const Character next = firstCharacter(text);
    if (next.code == kNotUtf8) return {};
    text.remove_prefix(next.bytes);
  }
  return count;
}

bool isWhitespace(char32_t code) {
  if (code < kFirstBeyondAscii) {
    return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  }
  constexpr std::u32string_view kOthers = U"\x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000";
  return (code >= 0x2000 && code <= 0x200A) || kOthers.find(code) != std::u32string_view::npos;
}

std::optional<size_t> changeCase(std::string_view text, LetterCase wanted, char* target) {
  const bool lowers = wanted == LetterCase::Lower;
  const char first = lowers ? 'A' : 'a';
  const std::span<const CaseRun> runs =
      lowers ? std::span<const CaseRun>(kToLower) : std::span<const CaseRun>(kToUpper);
  char* end = target;
  while (!text.empty()) {
    const char byte = text.front();
    if (static_cast<unsigned char>(byte) < kFirstBeyondAscii) {
      const bool changes = static_cast<unsigned char>(byte - first) < 26;
      *end++ = static_cast<char>(byte ^ (changes ? 'a' ^ 'A' : 0));
      text.remove_prefix(1);
      continue;
    }
    const Character next = firstCharacter(text);
    if (next.code == kNotUtf8) return {};
    end = append(mapped(next.code, runs), end);
    text.remove_prefix(next.bytes);
  }
  return end - target;
}

}  // namespace rlx::cpu
