#include "runtime/system/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>

#include "kernels/shape.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

/// Empty where the system refuses.
std::span<std::byte> map(int64_t bytes) {
  const bool isHuge = bytes >= kHugePage / 2;
  const int64_t size = roundUp(std::max<int64_t>(bytes, 1), isHuge ? kHugePage : getpagesize());
  const int64_t slack = isHuge ? kHugePage : 0;
  void* mapping = mmap(nullptr, size + slack, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return {};
  auto* start = static_cast<std::byte*>(mapping);
  if (isHuge) {
    const auto address = reinterpret_cast<intptr_t>(mapping);
    const int64_t before = roundUp(address, kHugePage) - address;
    if (before > 0) munmap(start, before);
    start += before;
    munmap(start + size, slack - before);
    madvise(start, size, MADV_HUGEPAGE);
  }
  return {start, static_cast<size_t>(size)};
}

}  // namespace

Pages::Pages(int64_t needed, int64_t wanted) : bytes_(map(std::max(needed, wanted))) {
  if (bytes_.empty()) bytes_ = map(needed);
  if (bytes_.empty()) {
    fail(RLX_OUT_OF_MEMORY, "the system refused %" PRId64 " more bytes of memory", needed);
  }
}

Pages::~Pages() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the bytes.
void Pages::discard(int64_t begin, int64_t end) {
  begin = roundUp(begin, getpagesize());
  end -= end % getpagesize();
  if (begin < end) madvise(data() + begin, end - begin, MADV_DONTNEED);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the mapping.
void Pages::avoidHugePages() {
  madvise(data(), size(), MADV_NOHUGEPAGE);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the mapping.
void Pages::makeReadOnly() {
  mprotect(data(), size(), PROT_READ);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the mapping.
bool Pages::makeExecutable() {
  auto* start = reinterpret_cast<char*>(data());
  __builtin___clear_cache(start, start + size());
  return mprotect(data(), size(), PROT_READ | PROT_EXEC) == 0;
}

}  // namespace rlx::runtime
