#pragma once

#include <cstdint>

namespace rlx::tools {

/// Fails unless the process could fill this many more bytes. Linux grants allocations that it can't
/// back and then kills the process, so a size that comes from a file is checked here first.
void requireMemory(uint64_t bytes);

}  // namespace rlx::tools
