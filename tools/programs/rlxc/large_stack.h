#pragma once

#include <functional>

namespace rlx::tools {

/// Calls `body` on a thread whose stack is far larger than a program's first, waits for it, and
/// passes on what it throws. The compiler and the parsers under it recurse as deep as a model
/// nests.
void callOnLargeStack(const std::function<void()>& body);

}  // namespace rlx::tools
