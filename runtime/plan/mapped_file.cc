#include "runtime/plan/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "runtime/system/error.h"

namespace rlx::runtime {

MappedFile::MappedFile(const char* path) {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    if (errno == ENOENT) fail(RLX_IO_ERROR, "the file is missing: no such file");
    fail(RLX_IO_ERROR, "the file can't be opened: %s", std::strerror(errno));
  }
  const auto closeFile = [](const int* file) { close(*file); };
  const std::unique_ptr<int, decltype(closeFile)> closer(&descriptor, closeFile);

  struct stat status = {};
  if (fstat(descriptor, &status) != 0) {
    fail(RLX_IO_ERROR, "the file can't be read: %s", std::strerror(errno));
  }
  if (S_ISDIR(status.st_mode)) fail(RLX_IO_ERROR, "it is a directory, not a file");
  if (!S_ISREG(status.st_mode)) fail(RLX_IO_ERROR, "it is not a regular file, so can't be mapped");
  if (status.st_size == 0) return;

  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED)
    fail(RLX_IO_ERROR, "the file can't be mapped: %s", std::strerror(errno));
  // A file that isn't cached is then read into huge pages, where its file system has them.
  madvise(address, status.st_size, MADV_HUGEPAGE);
  address_ = address;
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

}  // namespace rlx::runtime
