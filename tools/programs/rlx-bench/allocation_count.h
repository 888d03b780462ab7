#pragma once

#include <cstdint>

namespace rlx::tools {

/// How often any thread or library of this process has asked the heap for memory so far.
/// Under a sanitizer, only threads that have called this are counted.
int64_t allocationCount();

/// Tries one allocation. False where something, such as a preloaded allocator with an `operator
/// new` of its own, gets past the count.
bool allocationsAreCounted();

}  // namespace rlx::tools
