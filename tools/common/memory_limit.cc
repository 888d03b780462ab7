#include "tools/common/memory_limit.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "tools/common/error.h"
#include "tools/common/text.h"

namespace rlx::tools {
namespace {

/// The least of the machine's memory and its container's.
uint64_t totalMemory() {
  uint64_t total = std::numeric_limits<int64_t>::max();
  if (struct sysinfo machine = {}; sysinfo(&machine) == 0) {
    total = (uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit;
  }
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (uint64_t limit = 0; std::ifstream(path) >> limit) total = std::min(total, limit);
  }
  return total;
}

/// What the process holds that the system can't take back by dropping pages of files.
uint64_t privateMemory() {
  uint64_t mappedPages = 0;
  uint64_t residentPages = 0;
  uint64_t filePages = 0;
  if (!(std::ifstream("/proc/self/statm") >> mappedPages >> residentPages >> filePages)) return 0;
  return (residentPages - filePages) * sysconf(_SC_PAGESIZE);
}

}  // namespace

void requireMemory(uint64_t bytes) {
  constexpr uint64_t kNotWorthAsking = uint64_t{16} << 20U;
  if (bytes < kNotWorthAsking) return;
  const uint64_t total = totalMemory();
  const uint64_t available = total - std::min(total, privateMemory());
  if (bytes > available) {
    fail("out of memory: {} bytes are needed, and {} is left", bytes,
         byteText(static_cast<int64_t>(available)));
  }
}

}  // namespace rlx::tools
