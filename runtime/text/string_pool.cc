#include "runtime/text/string_pool.h"

#include <algorithm>
#include <utility>

#include "runtime/system/error.h"

namespace rlx::runtime {

bool StringPool::contains(const char* address) const {
  return overlap(pages_.bytes(), std::as_bytes(std::span(address, 1)));
}

bool StringPool::endsWith(cpu::StringHandle handle) const {
  return (handle & cpu::kInSession) != 0 && cpu::offsetOf(handle) + cpu::lengthOf(handle) == used_;
}

char* StringPool::makeRoom(size_t size) {
  if (size > cpu::kMaxPoolBytes - used_) {
    fail(RLX_OUT_OF_MEMORY,
         "the run's strings, with all those that it made on the way, pass the limit of 4 GiB\n"
         "  give it fewer rows at a time");
  }
  const auto needed = static_cast<int64_t>(used_ + size);
  if (needed > pages_.size() || pages_.size() == 0) {
    Pages larger(needed, 2 * pages_.size());
    std::copy_n(pages_.data(), used_, larger.data());
    pages_ = std::move(larger);
  }
  return bytes() + used_;
}

cpu::StringHandle StringPool::keep(size_t size, size_t continued) {
  if (continued + size > cpu::kMaxStringBytes) {
    fail(RLX_OUT_OF_MEMORY, "a string of %zu bytes passes the limit of 2 GiB", continued + size);
  }
  const size_t start = std::exchange(used_, used_ + size) - continued;
  return cpu::kInSession | cpu::handleOf(start, continued + size);
}

cpu::StringHandle StringPool::add(std::string_view text) {
  std::ranges::copy(text, makeRoom(text.size()));
  return keep(text.size());
}

}  // namespace rlx::runtime
