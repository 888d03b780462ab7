#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/system/pages.h"

namespace rlx::runtime {

/// Addresses that get memory behind them on demand.
class AddressSpace {
 public:
  /// What `commit` is given is aligned to this.
  static constexpr int64_t kGranule = int64_t{2} << 20;

  virtual ~AddressSpace() = default;
  /// Called once. The addresses last as long as this object.
  virtual std::span<std::byte> reserve() = 0;
  /// Throws where the memory can't be had.
  virtual void commit(std::span<std::byte> range) = 0;
};

/// A session's memory. Stages lay their buffers and scratch out in the front, and growable buffers
/// are cut from the back. What has been handed out never moves.
class Arena {
 public:
  /// Takes memory from the system as runs need it. A front that proves too small is left to the
  /// buffers that lie in it, and stages that are entered later find a larger one.
  Arena();
  /// The caller's memory, aligned to kBufferAlignment. The front and the back are its two ends.
  explicit Arena(std::span<std::byte> memory);
  /// Likewise a device's memory. The space must outlive the arena.
  explicit Arena(AddressSpace& space);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Of the front. Never null.
  std::byte* base() const { return base_; }
  bool isCallers() const { return !isOwn_ && space_ == nullptr; }
  bool overlaps(std::span<const std::byte> bytes) const;

  /// Makes the first `tensorBytes + scratchBytes` bytes usable, which may change the base. Throws
  /// where they can't be had.
  void useFront(int64_t tensorBytes, int64_t scratchBytes);
  /// `bytes` is a multiple of kBufferAlignment. Throws where they can't be had.
  std::byte* takeFromBack(int64_t bytes);

  bool hasEarlierFronts() const { return !earlierFronts_.empty(); }
  /// Call it when no buffer in them is live.
  void dropEarlierFronts() { earlierFronts_.clear(); }

  // What the run in progress uses, which may be far less than an earlier one did.
  void startRun() {
    held_ = std::max(held_, std::exchange(frontUsed_, 0) + std::exchange(growableUsed_, 0));
  }
  void noteFrontUse(int64_t bytes) { frontUsed_ = std::max(frontUsed_, bytes); }
  void noteGrowableUse(int64_t bytes) { growableUsed_ = std::max(growableUsed_, bytes); }
  /// After a run: if recent ones have needed only a small part of the memory, the system gets the
  /// rest back, except what lies under `outputs`. Its addresses are kept. Says whether it did so.
  bool giveBackSurplus(std::span<const std::span<const std::byte>> outputs) {
    return held_ >= kLeastSurplus && isOwn_ && giveBackWhenDue(outputs);
  }

  int64_t tensorBytes() const { return frontTensors_ + back_; }
  int64_t scratchBytes() const { return front_ - frontTensors_; }
  int64_t growths() const { return growths_; }

 private:
  static constexpr int64_t kLeastSurplus = int64_t{16} << 20;

  void requireRoom(int64_t bytes) const;
  void growFront(int64_t bytes);
  std::byte* cutFromOwnBack(int64_t bytes);
  bool giveBackWhenDue(std::span<const std::span<const std::byte>> outputs);

  bool isOwn_ = false;
  AddressSpace* space_ = nullptr;
  std::byte* base_ = nullptr;
  int64_t capacity_ = 0;  ///< The most that the front and the back may have together.
  int64_t front_ = 0;
  int64_t frontTensors_ = 0;
  int64_t back_ = 0;
  int64_t usableFront_ = 0;
  int64_t usableBack_ = 0;
  int64_t growths_ = 0;

  // Memory from the system.
  Pages ownFront_;
  std::vector<Pages> earlierFronts_;
  std::vector<Pages> ownBack_;
  std::span<std::byte> uncutBack_;

  int64_t frontUsed_ = 0;
  int64_t growableUsed_ = 0;
  int64_t held_ = 0;  ///< The most that a run has used since memory was last given back.
  int64_t smallRuns_ = 0;
  int64_t smallRunsToWait_ = 1;
};

}  // namespace rlx::runtime
