#include "tools/programs/files/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "runtime/system/system_limits.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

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
  const uint64_t total = runtime::usableMemoryBytes();
  const uint64_t available = total - std::min(total, privateMemory());
  if (bytes > available) {
    fail("out of memory: {} bytes are needed, and {} is left", bytes,
         byteText(static_cast<int64_t>(available)));
  }
}

}  // namespace rlx::tools
