#include "runtime/system/system_limits.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>

#include "kernels/shape.h"

namespace rlx::runtime {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// The start of the file; empty where it can't be read.
std::string readText(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> bytes{};
  const size_t length = std::fread(bytes.data(), 1, bytes.size(), file);
  std::fclose(file);
  return {bytes.data(), length};
}

/// Limits are positive. "max", -1 and a missing file all mean none.
int64_t limitIn(const std::string& text) {
  const int64_t limit = std::strtoll(text.c_str(), nullptr, 10);
  return limit > 0 ? limit : kUnlimited;
}

/// The least that `read(folder)` gives for this process's version 2 control group and those above.
template <typename Read>
int64_t leastLimit(const Read& read) {
  const std::string groups = "\n" + readText("/proc/self/cgroup");
  const std::string marker = "\n0::";
  std::string group;
  if (const size_t line = groups.find(marker); line != std::string::npos) {
    const size_t begin = line + marker.size();
    group = groups.substr(begin, groups.find('\n', begin) - begin);
  }
  int64_t least = kUnlimited;
  while (true) {
    least = std::min(least, read("/sys/fs/cgroup" + group));
    const size_t slash = group.rfind('/');
    if (slash == std::string::npos) return least;
    group.resize(slash);
  }
}

int64_t coresIn(const std::string& quota, const std::string& period) {
  if (limitIn(quota) == kUnlimited || limitIn(period) == kUnlimited) return kUnlimited;
  return divideRoundingUp(limitIn(quota), limitIn(period));
}

int64_t coreQuota() {
  const int64_t version1 = coresIn(readText("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
                                   readText("/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  return std::min(version1, leastLimit([](const std::string& folder) {
                    const std::string text = readText(folder + "/cpu.max");
                    return coresIn(text, text.substr(text.find(' ') + 1));
                  }));
}

int64_t findMemoryBytes() {
  struct sysinfo machine = {};
  sysinfo(&machine);
  const auto installed =
      static_cast<int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
  const int64_t version1 = limitIn(readText("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
  const int64_t version2 = leastLimit(
      [](const std::string& folder) { return limitIn(readText(folder + "/memory.max")); });
  return std::min({installed, version1, version2});
}

}  // namespace

int usableCores() {
  static const int64_t quota = coreQuota();
  cpu_set_t allowed;
  const int cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
  return static_cast<int>(std::clamp<int64_t>(cores, 1, quota));
}

int64_t usableMemoryBytes() {
  static const int64_t bytes = findMemoryBytes();
  return bytes;
}

}  // namespace rlx::runtime
