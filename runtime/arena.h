#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rlx::runtime {

/// A session's memory, which never moves. Stages lay their buffers and scratch out from the front;
/// growable buffers are cut from the back. Neither end ever shrinks.
class Arena {
 public:
  /// Reserves address space for as much memory as the machine has, and commits it on demand.
  Arena();
  /// The caller's memory, aligned to kBufferAlignment.
  explicit Arena(std::span<std::byte> memory);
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

  void* mapping_ = nullptr;  ///< Null for the caller's memory.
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
