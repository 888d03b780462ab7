// Open files. A function that fails throws std::system_error.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace rlx::provider {

/// Its number is never one of those that a child process is given files under.
class File {
 public:
  File() = default;
  static File open(const std::filesystem::path& path, int flags, int mode = 0600);
  /// A file with no name, which lies on no disk.
  static File inMemory(std::string_view content = {});
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  /// It leads to the file in this process.
  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }
  size_t size() const;

  void write(std::string_view bytes) const;
  /// From the start, whatever the position is, so that threads may do it at once.
  void read(const std::function<void(std::string_view piece)>& take) const;
  std::string content() const;

 private:
  File(int descriptor, const std::string& name);

  int descriptor_ = -1;
};

/// Has `fill` write a draft, which then replaces the file whole. Gives the file, for reading.
File writeWhole(const std::filesystem::path& path, int mode,
                const std::function<void(const File& draft)>& fill);

/// Notes that a file of the cache was used now, if it can.
void touch(const std::filesystem::path& path);

}  // namespace rlx::provider
