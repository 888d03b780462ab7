#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rlx::tools {

/// With control characters and stray bytes as "\x1b", so that a name can't command a terminal.
std::string printable(std::string_view text);
/// The same, but line ends stay.
std::string printableLines(std::string_view text);

/// As "512 B" or "97.4 MiB".
std::string byteText(int64_t bytes);
/// As "850 ns", "12.3 us" or "93.1 ms".
std::string durationText(double seconds);
/// As "1 thunk" or "3 thunks".
std::string countText(int64_t count, std::string_view noun);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// Lays rows out in columns. `alignment` has '<' or '>' for each column.
std::string tableText(std::span<const std::vector<std::string>> rows, std::string_view alignment);

}  // namespace rlx::tools
