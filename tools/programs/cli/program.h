#pragma once

#include <functional>
#include <string_view>

namespace rlx::tools {

/// The whole of a program's `main`: calls `body`, reports what it throws, and returns the exit
/// status. A closed pipe, a full disk and a file size limit become errors rather than signals.
int runProgram(const char* name, const std::function<void()>& body) noexcept;

/// Tells the user, on standard error, of something that doesn't stop the program.
void notice(std::string_view message);

}  // namespace rlx::tools
