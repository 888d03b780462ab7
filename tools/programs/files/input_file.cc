#include "tools/programs/files/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "tools/programs/cli/error.h"
#include "tools/programs/files/memory_limit.h"

namespace rlx::tools {
namespace {

[[noreturn]] void failToRead() {
  fail("can't read the file: {}", std::strerror(errno));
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
  if (S_ISREG(status.st_mode)) {
    size_ = status.st_size;
  } else {
    readPipe();
  }
  if (size_ == 0) fail("the file is empty");
}

/// Puts a file in memory in the pipe's place.
void InputFile::readPipe() {
  const int copy = memfd_create("piped", MFD_CLOEXEC);
  if (copy < 0) failToRead();
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(
      fdopen(std::exchange(descriptor_, copy), "r"), std::fclose);
  if (!pipe) failToRead();
  std::vector<char> block(size_t{4} << 20U);
  while (const size_t count = std::fread(block.data(), 1, block.size(), pipe.get())) {
    size_ += count;
    requireMemory(2 * size_);  // For the copy, and for what is made of it.
    if (write(copy, block.data(), count) != count) failToRead();
  }
  if (std::ferror(pipe.get()) != 0) failToRead();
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
}

}  // namespace rlx::tools
