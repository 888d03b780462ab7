#include "tools/programs/files/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "tools/programs/cli/error.h"
#include "tools/programs/files/memory_limit.h"

namespace rlx::tools {
namespace {

[[noreturn]] void failToRead() {
  fail("can't read the file: {}", std::strerror(errno));
}

std::string readPipe(int descriptor) {
  std::string bytes;
  std::array<char, 65536> block;
  while (true) {
    const ssize_t count = ::read(descriptor, block.data(), block.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) failToRead();
    if (bytes.size() + count > bytes.capacity()) requireMemory(3 * bytes.capacity());
    bytes.append(block.data(), count);
  }
}

}  // namespace

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

InputFile::InputFile(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0 && errno == ENOENT) fail("the file is missing (no such file or directory)");
  if (descriptor_ < 0) failToRead();
  try {
    measure();
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

InputFile::~InputFile() {
  close(descriptor_);
}

void InputFile::measure() {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) failToRead();
  if (S_ISDIR(status.st_mode)) fail("it is a directory, not a file");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail("it is a device, not a file");
  if (!S_ISREG(status.st_mode)) piped_ = readPipe(descriptor_);
  size_ = S_ISREG(status.st_mode) ? status.st_size : piped_.size();
  if (size_ == 0) fail("the file is empty");
}

void InputFile::requireRange(uint64_t offset, uint64_t count) const {
  if (offset > size_ || count > size_ - offset) {
    fail("the file is truncated: it has {} bytes, and {} are needed at offset {}", size_, count,
         offset);
  }
}

void InputFile::read(uint64_t offset, void* destination, uint64_t count) const {
  requireRange(offset, count);
  auto* next = static_cast<char*>(destination);
  if (!piped_.empty()) {
    piped_.copy(next, count, offset);
    return;
  }
  while (count > 0) {
    const ssize_t done = pread(descriptor_, next, count, static_cast<off_t>(offset));
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) failToRead();
    if (done == 0) fail("the file was truncated while it was being read");
    next += done;
    offset += done;
    count -= done;
  }
}

std::string InputFile::read(uint64_t offset, uint64_t count) const {
  requireRange(offset, count);
  requireMemory(count);
  std::string bytes(count, '\0');
  read(offset, bytes.data(), count);
  return bytes;
}

void FileSource::read(void* destination, uint64_t count) {
  file_.read(offset_, destination, count);
  offset_ += count;
  remaining_ -= count;
}

}  // namespace rlx::tools
