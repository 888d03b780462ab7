#pragma once

#include <cstddef>
#include <span>

namespace rlx::runtime {

/// A read-only mapping that outlasts the truncation of its file. Reading beyond a file's end raises
/// SIGBUS; a handler then puts zeros in place of the whole mapping, and the reader goes on. The
/// handler is installed with the first mapping, and passes every other SIGBUS to the one before it.
class GuardedMapping {
 public:
  GuardedMapping(int descriptor, size_t size);
  GuardedMapping(const GuardedMapping&) = delete;
  GuardedMapping& operator=(const GuardedMapping&) = delete;
  ~GuardedMapping();

  std::span<const std::byte> bytes() const { return bytes_; }
  /// Whether it has turned into zeros.
  bool isLost() const;

  struct Entry;

 private:
  Entry* entry_;
  std::span<std::byte> bytes_;
};

}  // namespace rlx::runtime
