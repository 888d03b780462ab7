#include "tools/provider/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace rlx::provider {
namespace {

constexpr int kLeastDescriptor = 16;

[[noreturn]] void failOn(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace

File::File(int descriptor, const std::string& name) {
  if (descriptor < 0) failOn(name);
  descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, kLeastDescriptor);
  const int cause = errno;
  close(descriptor);
  errno = cause;
  if (descriptor_ < 0) failOn(name);
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::open(const std::filesystem::path& path, int flags, int mode) {
  return {::open(path.c_str(), flags | O_CLOEXEC, mode), path};
}

File File::inMemory(std::string_view content) {
  File file(memfd_create("rlxc", MFD_CLOEXEC), "a file in memory");
  file.write(content);
  return file;
}

size_t File::size() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) failOn("a file's size");
  return status.st_size;
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = ::write(descriptor_, bytes.data(), bytes.size());
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) failOn("writing a file");
    bytes.remove_prefix(done);
  }
}

void File::read(const std::function<void(std::string_view)>& take) const {
  constexpr size_t kPieceBytes = size_t{1} << 18U;
  std::string piece(kPieceBytes, '\0');
  for (off_t offset = 0;;) {
    const ssize_t done = pread(descriptor_, piece.data(), piece.size(), offset);
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) failOn("reading a file");
    if (done == 0) return;
    take({piece.data(), static_cast<size_t>(done)});
    offset += done;
  }
}

std::string File::content() const {
  std::string all;
  read([&](std::string_view piece) { all += piece; });
  return all;
}

File writeWhole(const std::filesystem::path& path, int mode,
                const std::function<void(const File&)>& fill) {
  const std::string draft = path.string() + "." + std::to_string(std::random_device()()) + ".draft";
  File file = File::open(draft, O_CREAT | O_EXCL | O_RDWR, mode);
  try {
    fill(file);
    std::filesystem::rename(draft, path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
  return file;
}

void touch(const std::filesystem::path& path) {
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

}  // namespace rlx::provider
