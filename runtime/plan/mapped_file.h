#pragma once

#include <cstddef>
#include <span>

namespace rlx::runtime {

/// A whole regular file, mapped read-only. An empty file has no bytes.
class MappedFile {
 public:
  /// Throws an Error that says why, but doesn't name the file.
  explicit MappedFile(const char* path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace rlx::runtime
