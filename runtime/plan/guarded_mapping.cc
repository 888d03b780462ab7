#include "runtime/plan/guarded_mapping.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>

#include "runtime/system/error.h"

namespace rlx::runtime {

/// Reused but never freed, since the handler may walk the list at any time.
struct GuardedMapping::Entry {
  std::atomic<bool> isInUse = true;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> isLost = false;
  Entry* next = nullptr;
};

namespace {

using Entry = GuardedMapping::Entry;

std::atomic<Entry*> entries = nullptr;
struct sigaction displaced;

Entry* takeEntry() {
  for (Entry* entry = entries; entry != nullptr; entry = entry->next) {
    if (!entry->isInUse.exchange(true)) return entry;
  }
  auto* entry = new Entry{.next = entries};
  while (!entries.compare_exchange_weak(entry->next, entry)) {
  }
  return entry;
}

bool replaceByZeros(const void* address) {
  for (Entry* entry = entries; entry != nullptr; entry = entry->next) {
    std::byte* start = entry->start;
    const size_t size = entry->size;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (start == nullptr || offset >= size || start != entry->start) continue;
    entry->isLost = true;
    return mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
           MAP_FAILED;
  }
  return false;
}

void onBusError(int number, siginfo_t* details, void* context) {
  const bool isFault = details->si_code > 0;
  if (isFault && replaceByZeros(details->si_addr)) return;
  if (displaced.sa_handler == SIG_IGN && !isFault) return;
  if (displaced.sa_handler == SIG_DFL || displaced.sa_handler == SIG_IGN) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  } else if ((displaced.sa_flags & SA_SIGINFO) != 0) {
    displaced.sa_sigaction(number, details, context);
  } else {
    displaced.sa_handler(number);
  }
}

struct Handler {
  Handler() {
    struct sigaction action = {};
    action.sa_sigaction = onBusError;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &displaced);
  }
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  /// For a library that is unloaded.
  ~Handler() {
    struct sigaction current = {};
    sigaction(SIGBUS, nullptr, &current);
    if (current.sa_sigaction == onBusError) sigaction(SIGBUS, &displaced, nullptr);
  }
};

}  // namespace

GuardedMapping::GuardedMapping(int descriptor, size_t size) : entry_(takeEntry()) {
  static const Handler kHandler;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) {
    entry_->isInUse = false;
    fail(RLX_IO_ERROR, "the file can't be mapped: %s", std::strerror(errno));
  }
  // A file that isn't cached is then read into huge pages, where its file system has them.
  madvise(address, size, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(address), size};
  entry_->isLost = false;
  entry_->size = size;
  entry_->start = bytes_.data();
}

GuardedMapping::~GuardedMapping() {
  entry_->start = nullptr;
  munmap(bytes_.data(), bytes_.size());
  entry_->isInUse = false;
}

bool GuardedMapping::isLost() const {
  return entry_->isLost;
}

}  // namespace rlx::runtime
