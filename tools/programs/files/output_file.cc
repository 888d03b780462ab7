#include "tools/programs/files/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>

#include "tools/programs/cli/error.h"
#include "tools/programs/files/input_file.h"
#include "tools/programs/files/memory_limit.h"

namespace rlx::tools {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;

/// Unlike `canonical`, it also follows a link to a file that doesn't exist yet.
fs::path followLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int count = 0; count < kMostLinks; ++count) {
    std::error_code notALink;
    const fs::path target = fs::read_symlink(path, notALink);
    if (notALink) break;
    path = path.parent_path() / target;
  }
  return path;
}

std::string folderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path().string() : ".";
}

std::string unusedNameBeside(const std::string& path) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  return fmt::format("{}/.rlx-{}-{:x}.part", folderOf(path), getpid(), now);
}

bool isSameFile(const struct stat& first, const struct stat& second) {
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool isOpenAsStandardOutput(const struct stat& file) {
  struct stat output = {};
  return fstat(STDOUT_FILENO, &output) == 0 && isSameFile(file, output);
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat old = {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) failToWrite();
  if (replaces && S_ISDIR(old.st_mode)) fail("{}: it is a directory; name a file to write", path_);
  if (replaces && isOpenAsStandardOutput(old)) {
    descriptor_ = dup(STDOUT_FILENO);
  } else if (replaces && !S_ISREG(old.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (replaces && old.st_nlink == 0) {
    isNameless_ = true;
    descriptor_ = open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
  } else if (!replaces || access(path_.c_str(), W_OK) == 0) {
    openDraft();
    if (replaces && descriptor_ >= 0) fchmod(descriptor_, old.st_mode & ACCESSPERMS);
  }
  if (descriptor_ < 0) failToWrite();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!draftName_.empty()) unlink(draftName_.c_str());
}

void OutputFile::openDraft() {
  destination_ = followLinks(path_);
  const std::string folder = folderOf(destination_);
  if (!exists(folder)) fail("{}: can't write it: the directory {} is missing", path_, folder);
  // A draft without a name leaves nothing behind, however the program ends. Naming it needs /proc.
  if (exists("/proc/self/fd")) {
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, kNewFileMode);
    if (descriptor_ >= 0) return;
  }
  const std::string name = unusedNameBeside(destination_);
  descriptor_ = open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, kNewFileMode);
  if (descriptor_ >= 0) draftName_ = name;
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t done = ::write(descriptor_, bytes.data(), bytes.size());
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) failToWrite();
    bytes.remove_prefix(done);
  }
}

void OutputFile::writeAt(uint64_t offset, std::string_view bytes) {
  constexpr size_t kMostHeld = size_t{1} << 20U;
  const bool continues = offset == heldOffset_ + held_.size();
  const bool canSeek = !destination_.empty() || isNameless_;
  if (canSeek && (!continues || held_.size() >= kMostHeld)) {
    writeHeld();
    if (lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) failToWrite();
    heldOffset_ = offset;
  }
  const size_t start = offset - heldOffset_;
  if (start + bytes.size() > held_.capacity()) requireMemory(2 * held_.capacity());
  held_.replace(start, bytes.size(), bytes);
}

void OutputFile::writeHeld() {
  write(held_);
  held_.clear();
}

void OutputFile::setExecutable(bool isExecutable) {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) return;
  constexpr mode_t kExecute = S_IXUSR | S_IXGRP | S_IXOTH;
  const mode_t mode = status.st_mode & ACCESSPERMS & ~kExecute;
  // A file system without permissions refuses. The plan then runs as it would after a download.
  fchmod(descriptor_, isExecutable ? mode | (mode >> 2U & kExecute) : mode);
}

void OutputFile::commit() {
  writeHeld();
  if (!destination_.empty() && draftName_.empty()) {
    // A link can't replace a file, so the draft first gets a name of its own.
    const std::string name = unusedNameBeside(destination_);
    if (linkat(AT_FDCWD, draftPath().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      failToWrite();
    }
    draftName_ = name;
  }
  if (close(std::exchange(descriptor_, -1)) != 0) failToWrite();
  if (destination_.empty()) return;
  if (rename(draftName_.c_str(), destination_.c_str()) != 0) failToWrite();
  draftName_.clear();
}

bool OutputFile::isStandardOutput() const {
  struct stat file = {};
  return fstat(descriptor_, &file) == 0 && isOpenAsStandardOutput(file);
}

std::string OutputFile::draftPath() const {
  if (!isNameless_ && (destination_.empty() || !draftName_.empty())) return draftName_;
  return fmt::format("/proc/self/fd/{}", descriptor_);
}

void OutputFile::failToWrite() const {
  fail("{}: can't write it: {}", path_, std::strerror(errno));
}

void requireDistinct(const std::string& output, const std::string& input) {
  struct stat written = {};
  struct stat read = {};
  if (stat(output.c_str(), &written) == 0 && stat(input.c_str(), &read) == 0 &&
      S_ISREG(read.st_mode) && isSameFile(written, read)) {
    fail("{}: writing it would overwrite the input {}\n  name another file", output, input);
  }
}

void requireDistinct(const std::string& output, std::span<const std::string> inputs) {
  for (const std::string& input : inputs) requireDistinct(output, input);
}

void requireTwoOutputs(const std::string& first, const std::string& second) {
  const auto placeOf = [](const std::string& path) {
    std::error_code unreachable;
    return fs::weakly_canonical(fs::absolute(followLinks(path)), unreachable);
  };
  struct stat one = {};
  struct stat other = {};
  const bool bothExist = stat(first.c_str(), &one) == 0 && stat(second.c_str(), &other) == 0;
  if (bothExist ? S_ISREG(one.st_mode) && isSameFile(one, other)
                : !placeOf(first).empty() && placeOf(first) == placeOf(second)) {
    fail("{}: it is named for two outputs\n  name another file", second);
  }
}

}  // namespace rlx::tools
