#pragma once

#include <cstddef>
#include <string_view>

#include "kernels/cpu/text/handle.h"
#include "runtime/system/pages.h"

namespace rlx::runtime {

/// The bytes of a run's strings: those of its inputs, and all that it makes. It only grows until
/// the next run, and keeps its memory for that.
class StringPool {
 public:
  explicit StringPool(std::string_view constants) : constants_(constants) {}

  /// Views are valid until room is next made.
  cpu::StringPools pools() const { return {constants_, {bytes(), used_}}; }
  std::string_view operator[](cpu::StringHandle handle) const { return pools()[handle]; }
  bool contains(const char* address) const;
  /// Whether the string is the last in the pool, so that what is written next would continue it.
  bool endsWith(cpu::StringHandle handle) const;

  void clear() { used_ = 0; }
  /// Where the next string can be written. Throws past the limit of a pool.
  char* makeRoom(size_t size);
  /// Makes a string of the last `continued` bytes and of `size` that were written to the room.
  cpu::StringHandle keep(size_t size, size_t continued = 0);
  /// `text` lies outside the pool.
  cpu::StringHandle add(std::string_view text);

 private:
  char* bytes() const { return reinterpret_cast<char*>(pages_.data()); }

  std::string_view constants_;
  Pages pages_;
  size_t used_ = 0;
};

}  // namespace rlx::runtime
