#include "tools/programs/cli/option_values.h"

#include <charconv>
#include <cmath>

#include "tools/programs/cli/error.h"
#include "tools/programs/files/input_file.h"

namespace rlx::tools {
namespace {

template <typename Number>
bool parseWhole(std::string_view text, Number& number) {
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc() && stop == end;
}

Assignment splitAt(std::string_view text, size_t position) {
  if (position == std::string_view::npos || position == 0) {
    throw UsageError(fmt::format("\"{}\" is not of the form NAME=VALUE", text));
  }
  return {.name = std::string(text.substr(0, position)),
          .value = std::string(text.substr(position + 1))};
}

}  // namespace

int64_t parseInteger(std::string_view text, int64_t least, int64_t most) {
  int64_t number = 0;
  if (parseWhole(text, number) && number >= least && number <= most) return number;
  if (most == std::numeric_limits<int64_t>::max()) {
    throw UsageError(fmt::format("\"{}\" is not a whole number of at least {}", text, least));
  }
  throw UsageError(fmt::format("\"{}\" is not a whole number from {} to {}", text, least, most));
}

uint64_t parseSeed(std::string_view text) {
  if (uint64_t seed = 0; parseWhole(text, seed)) return seed;
  if (int64_t seed = 0; parseWhole(text, seed)) return static_cast<uint64_t>(seed);
  throw UsageError(fmt::format("\"{}\" is not a whole number that fits 64 bits", text));
}

double parseSeconds(std::string_view text) {
  double seconds = 0;
  if (parseWhole(text, seconds) && std::isfinite(seconds) && seconds >= 0) return seconds;
  throw UsageError(fmt::format("\"{}\" is not a number of seconds", text));
}

Assignment parseAssignment(std::string_view text) {
  return splitAt(text, text.rfind('='));
}

Assignment parseFileAssignment(std::string_view text) {
  for (size_t position = 1; position < text.size(); ++position) {
    if (text[position] == '=' && exists(std::string(text.substr(position + 1)))) {
      return splitAt(text, position);
    }
  }
  Assignment assignment = splitAt(text, text.find('=', 1));
  if (assignment.value.empty()) throw UsageError(fmt::format("\"{}\" names no file", text));
  return assignment;
}

}  // namespace rlx::tools
