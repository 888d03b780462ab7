#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace rlx::tools {

/// Bad input or a failed run: exit status 1. The first line of the message is the cause, and
/// further lines, indented by two spaces, give the remedy.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command line that makes no sense: exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw Failure(fmt::format(pattern, std::forward<Arguments>(arguments)...));
}

/// Calls `action`, and puts "place: " before the message of an error from it that lacks the place.
template <typename Action>
auto at(std::string_view place, const Action& action) {
  try {
    return action();
  } catch (const std::runtime_error& error) {
    const std::string prefix = fmt::format("{}: ", place);
    if (std::string_view(error.what()).starts_with(prefix)) throw;
    throw Failure(prefix + error.what());
  }
}

}  // namespace rlx::tools
