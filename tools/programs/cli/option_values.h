// These read an option's value, and throw a UsageError for a bad one.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace rlx::tools {

int64_t parseInteger(std::string_view text, int64_t least,
                     int64_t most = std::numeric_limits<int64_t>::max());
/// Any 64-bit number, signed or not.
uint64_t parseSeed(std::string_view text);
/// Finite, and not negative.
double parseSeconds(std::string_view text);

struct Assignment {
  std::string name;
  std::string value;
};

/// Splits NAME=VALUE at the last '=', since a name may hold one.
Assignment parseAssignment(std::string_view text);
/// Splits NAME=FILE, where both may hold an '=': at the first that is followed by an existing file.
Assignment parseFileAssignment(std::string_view text);

}  // namespace rlx::tools
