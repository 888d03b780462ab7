#include "runtime/plan/plan_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

[[noreturn]] void failToRead() {
  fail(RLX_IO_ERROR, "the file can't be read: %s", std::strerror(errno));
}

PlanFile::Revision revisionOf(const struct stat& status) {
  const auto nanoseconds = [](timespec time) {
    return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
  };
  return {.written = nanoseconds(status.st_mtim), .touched = nanoseconds(status.st_ctim)};
}

/// The open file's own mode and mount count too, since the path may lead elsewhere by now.
bool canExecute(const char* path, int descriptor, const struct stat& status) {
  struct statvfs mount = {};
  return (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0 &&
         fstatvfs(descriptor, &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0 &&
         faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
}

}  // namespace

// Without O_NONBLOCK, opening a FIFO would wait for a writer.
PlanFile::Descriptor::Descriptor(const char* path)
    : number(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (number >= 0) return;
  if (errno == ENOENT) fail(RLX_IO_ERROR, "the file is missing: no such file");
  fail(RLX_IO_ERROR, "the file can't be opened: %s", std::strerror(errno));
}

PlanFile::Descriptor::~Descriptor() {
  close(number);
}

PlanFile::PlanFile(const char* path) {
  const int descriptor = descriptor_.emplace(path).number;
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) failToRead();
  if (S_ISDIR(status.st_mode)) fail(RLX_IO_ERROR, "it is a directory, not a file");
  if (!S_ISREG(status.st_mode)) fail(RLX_IO_ERROR, "it is not a regular file, so can't be mapped");
  isExecutable_ = canExecute(path, descriptor, status);
  if (status.st_size <= kMostBytesRead) {
    read(descriptor, status.st_size);
    descriptor_.reset();
    return;
  }
  bytes_ = mapping_.emplace(descriptor, status.st_size).bytes();
  inode_ = status.st_ino;
  firstRevision_ = revisionOf(status);
}

void PlanFile::read(int descriptor, int64_t size) {
  copy_ = Pages(size, size);
  int64_t filled = 0;
  while (filled < size) {
    const ssize_t count = ::read(descriptor, copy_.data() + filled, size - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) failToRead();
    if (count > 0) filled += count;
  }
  copy_.makeReadOnly();
  bytes_ = copy_.bytes().first(filled);
}

PlanFile::Revision PlanFile::revision() const {
  if (!descriptor_ || !mapping_) return {};
  struct stat status = {};
  // A daemon may close every descriptor that it finds. The mapping outlasts that.
  const bool isOpen = fstat(descriptor_->number, &status) == 0 && status.st_ino == inode_;
  Revision revision = isOpen ? revisionOf(status) : Revision{};
  revision.isCut = mapping_->isLost() || (isOpen && status.st_size != std::ssize(bytes_));
  return revision;
}

}  // namespace rlx::runtime
