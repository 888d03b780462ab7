// Users' strings in messages.
#pragma once

#include <string>
#include <string_view>

namespace rlx::runtime {

/// In quotes and cut short, with controls and bytes that aren't UTF-8 as escapes.
std::string quoted(std::string_view text);

[[noreturn]] void failNotUtf8(std::string_view text);

}  // namespace rlx::runtime
