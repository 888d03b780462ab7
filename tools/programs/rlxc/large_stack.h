#pragma once

#include <cstddef>
#include <functional>

namespace rlx::tools {

/// How much address space one reservation may take. It costs nothing until it is used, but a limit
/// on it must leave the heap room.
size_t spareAddressBytes();

/// Calls `body` on a thread whose stack is far larger than a program's first, waits for it, and
/// passes on what it throws. The compiler and the parsers under it recurse as deep as a model
/// nests.
void callOnLargeStack(const std::function<void()>& body);

}  // namespace rlx::tools
