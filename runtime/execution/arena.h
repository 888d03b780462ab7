#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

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

/// A session's memory, which never moves. Stages lay their buffers and scratch out from the front;
/// growable buffers are cut from the back. Neither end ever shrinks.
class Arena {
 public:
  /// Reserves address space for as much memory as the machine has, and commits it on demand.
  Arena();
  /// The caller's memory, aligned to kBufferAlignment.
  explicit Arena(std::span<std::byte> memory);
  /// A device's memory. The space must outlive the arena.
  explicit Arena(AddressSpace& space);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  std::byte* base() const { return base_; }

  /// Makes the first `tensorBytes + scratchBytes` bytes usable. Throws where they can't be had.
  void useFront(int64_t tensorBytes, int64_t scratchBytes);
  /// `bytes` is a multiple of kBufferAlignment. Throws where they can't be had.
  std::byte* takeFromBack(int64_t bytes);

  int64_t tensorBytes() const { return frontTensors_ + back_; }
  int64_t scratchBytes() const { return front_ - frontTensors_; }
  int64_t growths() const { return growths_; }

 private:
  void requireRoom(int64_t bytes) const;
  void commit(int64_t begin, int64_t end);

  void* mapping_ = nullptr;  ///< Null for the caller's memory and a device's.
  AddressSpace* space_ = nullptr;
  std::byte* base_ = nullptr;
  int64_t capacity_ = 0;
  int64_t front_ = 0;
  int64_t frontTensors_ = 0;
  int64_t back_ = 0;
  int64_t committedFront_ = 0;
  int64_t committedBack_ = 0;
  int64_t growths_ = 0;
};

}  // namespace rlx::runtime
