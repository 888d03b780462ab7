#include "compiler/onnx/file/external_data.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "compiler/error.h"
#include "compiler/onnx/file/file_kind.h"

namespace rlx::compiler {
namespace {

namespace fs = std::filesystem;

size_t parseSize(const std::string& digits, std::string_view what, size_t fallback) {
  if (digits.empty()) return fallback;
  size_t size = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, size);
  if (error != std::errc() || stop != end) {
    fail("its external data has the {} \"{}\", which is not a number of bytes", what, digits);
  }
  return size;
}

SharedBytes mapFile(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 && errno == ENOENT) {
    fail("its external data file {} is missing\n  copy that file along with the model", path);
  }
  if (S_ISDIR(status.st_mode)) fail("its external data file {} is a directory", path);
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("its external data file {}: {}", path, std::strerror(errno));
  const size_t size = status.st_size;
  void* data = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  close(descriptor);
  if (data == MAP_FAILED) fail("its external data file {}: {}", path, std::strerror(cause));
  if (data == nullptr) return {};
  return {std::shared_ptr<void>(data, [size](void* mapping) { munmap(mapping, size); }),
          {static_cast<const std::byte*>(data), size}};
}

/// Empty where there is no such file, or it has no name.
fs::path resolved(const fs::path& path) {
  std::error_code absent;
  return fs::canonical(path, absent);
}

bool liesUnder(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Hugging Face's cache links both the model and its data into one folder of blobs.
void requireBeside(const fs::path& path, const fs::path& model) {
  std::error_code unreachable;
  if (!fs::exists(path, unreachable)) return;  // Opening it gives the cause.
  const fs::path file = resolved(path);
  const fs::path modelFile = resolved(model);
  // A model that was handed over as an open file with no name may have its data in another.
  if (file.empty() && modelFile.empty() && path.parent_path() == "/proc/self/fd") return;
  if (liesUnder(file, resolved(model.parent_path() / ".")) ||
      liesUnder(file, modelFile.parent_path()))
    return;
  fail(
      "its external data file {} is a link that leads outside the model's folder\n"
      "  if you trust it, put a copy of the file in the link's place",
      path.string());
}

}  // namespace

std::filesystem::path ExternalData::pathOf(const std::string& location) const {
  const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string::npos) {
    fail("its external data has no valid location");
  }
  if (relative.is_absolute() || *relative.begin() == "..") {
    fail(
        "its external data location \"{}\" is {} the model's folder\n"
        "  save the model with its data beside it",
        location, relative.is_absolute() ? "an absolute path, so may be outside" : "outside");
  }
  return model_.parent_path() / relative;
}

const SharedBytes& ExternalData::whole(const std::string& location) {
  const fs::path path = pathOf(location);
  if (const auto found = files_.find(path); found != files_.end()) return found->second;
  requireBeside(path, model_);
  if (beforeReading_) beforeReading_(location);
  const SharedBytes mapped = mapFile(path.string());
  if (isGitLfsPointer({reinterpret_cast<const char*>(mapped.bytes.data()), mapped.bytes.size()})) {
    fail("its external data file {} is a Git LFS pointer\n  fetch the real file: git lfs pull",
         path.string());
  }
  checksum_.update(mapped.bytes);
  return files_[path] = mapped;
}

SharedBytes ExternalData::read(const ExternalLocation& location, int64_t size) {
  const std::filesystem::path path = pathOf(location.path);
  const SharedBytes& mapped = whole(location.path);
  const size_t offset = parseSize(location.offset, "offset", 0);
  const size_t length = parseSize(location.length, "length", size);
  const size_t available = mapped.bytes.size();
  if (offset > available || length > available - offset) {
    fail("its external data file {} is {}: it has {} bytes, but {} are needed from offset {}",
         path.string(), available == 0 ? "empty" : "truncated", available, length, offset);
  }
  return {mapped.owner, mapped.bytes.subspan(offset, length)};
}

}  // namespace rlx::compiler
