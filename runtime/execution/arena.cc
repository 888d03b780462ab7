#include "runtime/execution/arena.h"

#include <array>
#include <cinttypes>

#include "kernels/shape.h"
#include "runtime/plan/plan_header.h"
#include "runtime/system/error.h"
#include "runtime/system/system_limits.h"

namespace rlx::runtime {
namespace {

constexpr int64_t kGranule = AddressSpace::kGranule;
constexpr int64_t kLeastBlock = int64_t{64} << 10;

/// The base of a front of no bytes.
alignas(kBufferAlignment) std::array<std::byte, kBufferAlignment> nowhere;

/// Gives back all of `pages` that lies beyond `kept` bytes and beyond every output.
void discardSurplus(Pages& pages, int64_t kept,
                    std::span<const std::span<const std::byte>> outputs) {
  for (const std::span<const std::byte> output : outputs) {
    if (!overlap(output, pages.bytes())) continue;
    kept = std::max<int64_t>(kept, output.data() + output.size() - pages.data());
  }
  pages.discardFrom(kept);
}

}  // namespace

Arena::Arena() : isOwn_(true), base_(nowhere.data()), capacity_(usableMemoryBytes()) {}

Arena::Arena(std::span<std::byte> memory)
    : base_(memory.data()), capacity_(std::ssize(memory) / kBufferAlignment * kBufferAlignment) {
  if (reinterpret_cast<uintptr_t>(base_) % kBufferAlignment != 0) {
    fail(RLX_INVALID_ARGUMENT, "the arena must be aligned to 64 bytes");
  }
  usableFront_ = capacity_;
  usableBack_ = capacity_;
}

Arena::Arena(AddressSpace& space) : space_(&space) {
  const std::span<std::byte> addresses = space.reserve();
  base_ = addresses.data();
  capacity_ = std::ssize(addresses);
}

bool Arena::overlaps(std::span<const std::byte> bytes) const {
  if (!isOwn_) return overlap(bytes, {base_, static_cast<size_t>(capacity_)});
  const auto holds = [&](const Pages& pages) { return overlap(bytes, pages.bytes()); };
  if (holds(ownFront_)) return true;
  if (earlierFronts_.empty() && ownBack_.empty()) return false;
  return std::ranges::any_of(earlierFronts_, holds) || std::ranges::any_of(ownBack_, holds);
}

void Arena::useFront(int64_t tensorBytes, int64_t scratchBytes) {
  const int64_t end = tensorBytes + scratchBytes;
  if (end > front_) {
    requireRoom(end + back_);
    if (end > usableFront_) growFront(end);
    front_ = end;
  }
  frontTensors_ = std::max(frontTensors_, tensorBytes);
}

void Arena::growFront(int64_t bytes) {
  if (isOwn_) {
    // Some room to spare, since later stages and nested schedules come on top.
    const int64_t wanted = std::max({bytes + bytes / 4, 2 * usableFront_, kLeastBlock});
    Pages larger(bytes, std::min(wanted, capacity_));
    if (usableFront_ > 0) earlierFronts_.push_back(std::move(ownFront_));
    ownFront_ = std::move(larger);
    base_ = ownFront_.data();
    usableFront_ = ownFront_.size();
  } else {
    space_->commit({base_ + usableFront_, base_ + roundUp(bytes, kGranule)});
    usableFront_ = roundUp(bytes, kGranule);
  }
  ++growths_;
}

std::byte* Arena::takeFromBack(int64_t bytes) {
  const int64_t end = back_ + bytes;
  requireRoom(front_ + end);
  if (!isOwn_ && end > usableBack_) {
    std::byte* last = base_ + capacity_;
    space_->commit({last - roundUp(end, kGranule), last - usableBack_});
    usableBack_ = roundUp(end, kGranule);
    ++growths_;
  }
  std::byte* address = isOwn_ ? cutFromOwnBack(bytes) : base_ + capacity_ - end;
  back_ = end;
  return address;
}

std::byte* Arena::cutFromOwnBack(int64_t bytes) {
  if (bytes > std::ssize(uncutBack_) || ownBack_.empty()) {
    uncutBack_ = ownBack_.emplace_back(bytes, kLeastBlock).bytes();
    ++growths_;
  }
  return std::exchange(uncutBack_, uncutBack_.subspan(bytes)).data();
}

void Arena::requireRoom(int64_t bytes) const {
  if (bytes <= capacity_) return;
  fail(RLX_OUT_OF_MEMORY, "the run needs an arena of %" PRId64 " bytes, but %s %" PRId64, bytes,
       isOwn_              ? "this machine has memory for"
       : space_ != nullptr ? "the device has memory for"
                           : "the one given has",
       capacity_);
}

bool Arena::giveBackWhenDue(std::span<const std::span<const std::byte>> outputs) {
  const int64_t used = frontUsed_ + growableUsed_;
  const bool isSmall = held_ - used >= kLeastSurplus && used <= held_ / 4;
  smallRuns_ = isSmall ? smallRuns_ + 1 : 0;
  if (smallRuns_ < smallRunsToWait_) return false;
  discardSurplus(ownFront_, frontUsed_, outputs);
  for (Pages& pages : ownBack_) discardSurplus(pages, 0, outputs);
  held_ = used;
  smallRuns_ = 0;
  // Where large runs keep coming between small ones, each would have to fault its memory in again.
  constexpr int64_t kLongestWait = 1024;
  smallRunsToWait_ = std::min(4 * smallRunsToWait_, kLongestWait);
  return true;
}

}  // namespace rlx::runtime
