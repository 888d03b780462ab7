#pragma once

#include <cstdint>
#include <string>

namespace rlx::tools {

bool exists(const std::string& path);

/// A file to be read at any offset. Its errors give the cause and leave the path to the caller.
class InputFile {
 public:
  /// Fails for a file that is missing, empty or a directory. A pipe is read to its end at once.
  explicit InputFile(const std::string& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  uint64_t size() const { return size_; }
  /// It can seek, even where the path is a pipe's.
  int descriptor() const { return descriptor_; }

  /// Fails unless all the bytes are there.
  void read(uint64_t offset, void* destination, uint64_t count) const;
  std::string read(uint64_t offset, uint64_t count) const;

 private:
  void measure();
  void readPipe();
  void requireRange(uint64_t offset, uint64_t count) const;

  int descriptor_;
  uint64_t size_ = 0;
};

/// Bytes that are read once, in order, and whose number is known beforehand.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual uint64_t remaining() const = 0;
  /// `count` is at most `remaining()`.
  virtual void read(void* destination, uint64_t count) = 0;
};

/// All of a file, which must outlive it.
class FileSource : public ByteSource {
 public:
  explicit FileSource(const InputFile& file) : file_(file) {}

  uint64_t remaining() const override { return file_.size() - offset_; }
  void read(void* destination, uint64_t count) override;

 private:
  const InputFile& file_;
  uint64_t offset_ = 0;
};

}  // namespace rlx::tools
