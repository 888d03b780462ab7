#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/base.h>

namespace rlx::compiler {

/// A model that can't be compiled, or a bad option. The message is for the user: its first line is
/// the cause, and further lines, indented by two spaces, give the remedy.
class CompileError : public std::runtime_error {
 public:
  explicit CompileError(const std::string& message, bool located = false)
      : std::runtime_error(message), located_(located) {}

  /// Whether the message already names its node.
  bool located() const { return located_; }

 private:
  bool located_;
};

std::string formatArguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, without the cost of including <fmt/format.h> everywhere.
template <typename... Arguments>
std::string text(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  return formatArguments(pattern.get(), fmt::make_format_args(arguments...));
}

template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw CompileError(formatArguments(pattern.get(), fmt::make_format_args(arguments...)));
}

}  // namespace rlx::compiler
