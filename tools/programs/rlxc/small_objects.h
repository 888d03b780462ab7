#pragma once

#include <cstddef>

namespace rlx::tools {

/// From now on, the small objects that this thread makes with `new` lie in order in `bytes` of
/// address space, as long as that lasts. Call it once, while no other thread runs.
void keepSmallObjectsTogether(size_t bytes);

}  // namespace rlx::tools
