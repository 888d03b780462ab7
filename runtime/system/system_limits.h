// What this process may use of the machine, with the limits of its control group.
#pragma once

#include <cstdint>

namespace rlx::runtime {

int usableCores();
int64_t usableMemoryBytes();

}  // namespace rlx::runtime
