#include "runtime/execution/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cinttypes>

#include "kernels/shape.h"
#include "runtime/plan/plan_header.h"
#include "runtime/system/error.h"
#include "runtime/system/system_limits.h"

namespace rlx::runtime {
namespace {

/// Memory is committed in huge pages, though small arenas are not backed by them.
constexpr int64_t kGranule = AddressSpace::kGranule;
constexpr int64_t kHugePageThreshold = kGranule / 2;

}  // namespace

Arena::Arena() {
  // Where address space is limited, settle for less.
  for (capacity_ = roundUp(usableMemoryBytes(), kGranule); capacity_ >= kGranule;
       capacity_ = capacity_ / (2 * kGranule) * kGranule) {
    void* mapping = mmap(nullptr, capacity_ + kGranule, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) continue;
    mapping_ = mapping;
    const auto address = reinterpret_cast<intptr_t>(mapping);
    base_ = static_cast<std::byte*>(mapping) + (roundUp(address, kGranule) - address);
    return;
  }
  fail(RLX_OUT_OF_MEMORY, "no address space is left for the arena");
}

Arena::Arena(std::span<std::byte> memory)
    : base_(memory.data()), capacity_(std::ssize(memory) / kBufferAlignment * kBufferAlignment) {
  if (reinterpret_cast<uintptr_t>(base_) % kBufferAlignment != 0) {
    fail(RLX_INVALID_ARGUMENT, "the arena must be aligned to 64 bytes");
  }
  committedFront_ = capacity_;
  committedBack_ = capacity_;
}

Arena::Arena(AddressSpace& space) : space_(&space) {
  const std::span<std::byte> addresses = space.reserve();
  base_ = addresses.data();
  capacity_ = std::ssize(addresses);
}

Arena::~Arena() {
  if (mapping_ != nullptr) munmap(mapping_, capacity_ + kGranule);
}

void Arena::useFront(int64_t tensorBytes, int64_t scratchBytes) {
  const int64_t end = tensorBytes + scratchBytes;
  if (end > front_) {
    requireRoom(end + back_);
    if (end > committedFront_) {
      commit(committedFront_, roundUp(end, kGranule));
      committedFront_ = roundUp(end, kGranule);
    }
    if (mapping_ != nullptr && end >= kHugePageThreshold) {
      madvise(base_, committedFront_, MADV_HUGEPAGE);
    }
    front_ = end;
  }
  frontTensors_ = std::max(frontTensors_, tensorBytes);
}

std::byte* Arena::takeFromBack(int64_t bytes) {
  const int64_t end = back_ + bytes;
  requireRoom(front_ + end);
  if (end > committedBack_) {
    commit(capacity_ - roundUp(end, kGranule), capacity_ - committedBack_);
    committedBack_ = roundUp(end, kGranule);
  }
  back_ = end;
  return base_ + capacity_ - back_;
}

void Arena::requireRoom(int64_t bytes) const {
  if (bytes <= capacity_) return;
  fail(RLX_OUT_OF_MEMORY, "the run needs an arena of %" PRId64 " bytes, but %s %" PRId64, bytes,
       mapping_ != nullptr ? "this machine has memory for"
       : space_ != nullptr ? "the device has memory for"
                           : "the one given has",
       capacity_);
}

void Arena::commit(int64_t begin, int64_t end) {
  if (space_ != nullptr) {
    space_->commit({base_ + begin, base_ + end});
  } else if (mprotect(base_ + begin, end - begin, PROT_READ | PROT_WRITE) != 0) {
    fail(RLX_OUT_OF_MEMORY, "the system refused %" PRId64 " more bytes for the arena", end - begin);
  }
  ++growths_;
}

}  // namespace rlx::runtime
