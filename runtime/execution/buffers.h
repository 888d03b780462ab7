#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/execution/arena.h"

namespace rlx::runtime {

class Device;
class Plan;

/// Stages are numbered in program order, so those that can see a buffer form a range.
struct StageRange {
  uint32_t begin = 0;
  uint32_t end = 0;

  bool contains(uint32_t stage) const { return begin <= stage && stage < end; }
};

/// Where one of a plan's buffers lies in a session.
struct Buffer {
  /// The slot that operands are relative to. It may change without a new bind.
  std::byte* address = nullptr;
  /// The bytes that operands may touch, relative to the address. Only a window's start below 0.
  int64_t low = 0;
  int64_t high = 0;
  /// Memory that the caller offered for the output that this buffer is.
  std::span<std::byte> offered;
  StageRange scope;
  bool isWritable = false;
  bool isGrowable = false;
};

class Buffers {
 public:
  /// Where buffers lie and thunks run.
  struct Home {
    Arena* arena;
    Device* device = nullptr;  ///< Null for the host.
  };

  /// Places the weights. Inputs and growable buffers start empty.
  Buffers(const Plan& plan, Home home);

  /// Throws for an unknown buffer. The reference stays valid.
  Buffer& at(uint32_t index);
  Arena& arena() const { return *home_.arena; }
  Device* device() const { return home_.device; }
  /// For the parts of a device plan that run on the host. Returns the home that it had.
  Home exchangeHome(Home home) { return std::exchange(home_, home); }

  /// Copies bytes between buffers, in order with the work of thunks.
  void copy(std::byte* target, const std::byte* source, int64_t bytes) const;

  /// Makes a growable buffer at least this large, keeping its content. Memory that it leaves is
  /// not reused, so a window on it stays readable.
  void grow(Buffer& buffer, int64_t bytes) {
    arena().noteGrowableUse(bytes);
    if (bytes > buffer.high) moveTo(buffer, std::max(bytes, 2 * buffer.high));
  }
  /// Trades the memory of two growable buffers. Neither shrinks, so bound operands stay inside.
  void swap(Buffer& a, Buffer& b);

 private:
  void moveTo(Buffer& buffer, int64_t capacity);

  std::vector<Buffer> buffers_;
  Home home_;
};

}  // namespace rlx::runtime
