#include "tools/programs/cli/text.h"

#include <algorithm>
#include <array>
#include <bit>

#include <fmt/format.h>

namespace rlx::tools {
namespace {

struct Character {
  uint32_t code = 0;
  size_t length = 0;  ///< Zero where the bytes aren't well-formed UTF-8.
};

Character firstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t length = std::countl_one(lead);
  if (length == 0) return {.code = lead, .length = 1};
  if (length == 1 || length > 4 || length > text.size()) return {};
  uint32_t code = lead & (0x7FU >> length);
  for (size_t index = 1; index < length; ++index) {
    const auto byte = static_cast<uint8_t>(text[index]);
    if ((byte & 0xC0U) != 0x80U) return {};
    code = code << 6U | (byte & 0x3FU);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  if (code < kSmallest[length] || code > 0x10FFFF || surrogate) return {};
  return {.code = code, .length = length};
}

std::string escape(std::string_view text, bool keepLineEnds) {
  std::string result;
  while (!text.empty()) {
    const auto [code, length] = firstCharacter(text);
    const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    if (control && !(keepLineEnds && code == '\n')) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text.front()));
      text.remove_prefix(1);
    } else {
      result += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return result;
}

size_t characterCount(std::string_view text) {
  return std::ranges::count_if(text, [](uint8_t byte) { return (byte & 0xC0U) != 0x80U; });
}

}  // namespace

std::string printable(std::string_view text) {
  return escape(text, false);
}

std::string printableLines(std::string_view text) {
  return escape(text, true);
}

std::string byteText(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string durationText(double seconds) {
  constexpr std::array kUnits = {"ns", "us", "ms", "s"};
  double amount = seconds * 1e9;
  size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < kUnits.size(); ++unit) amount /= 1000;
  int decimals = 0;
  if (unit > 0 && amount < 99.95) decimals = amount < 9.995 ? 2 : 1;
  return fmt::format("{:.{}f} {}", amount, decimals, kUnits[unit]);
}

std::string countText(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string result;
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index > 0) result += separator;
    result += parts[index];
  }
  return result;
}

std::string tableText(std::span<const std::vector<std::string>> rows, std::string_view alignment) {
  // One very long cell overflows its column, and doesn't widen every row.
  constexpr size_t kWidestColumn = 48;
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::clamp(characterCount(row[column]), widths[column], kWidestColumn);
    }
  }
  std::string result;
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t used = std::min(characterCount(row[column]), widths[column]);
      const std::string padding(widths[column] - used, ' ');
      line += alignment[column] == '>' ? padding + row[column] : row[column] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    result += line + '\n';
  }
  return result;
}

}  // namespace rlx::tools
