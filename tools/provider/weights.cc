#include "tools/provider/weights.h"

#include <fcntl.h>

#include <array>
#include <system_error>

#include "tools/cache/cache_folder.h"
#include "tools/provider/ort_api.h"

namespace rlx::provider {

size_t Weights::add(std::string_view bytes) {
  static constexpr std::array<char, 64> kPadding{};
  const size_t offset = size_;
  const std::string_view padding(kPadding.data(), -bytes.size() % kPadding.size());
  for (const std::string_view view : {bytes, padding}) {
    views_.push_back(view);
    digest_.add(view);
    size_ += view.size();
  }
  return offset;
}

File Weights::keptIn(const std::filesystem::path& path) const {
  std::error_code absent;
  if (std::filesystem::file_size(path, absent) == size_) {
    touch(path);
    return File::open(path, O_RDONLY);
  }
  File file = writeWhole(path, 0600, [&](const File& draft) {
    read([&](std::string_view piece) { draft.write(piece); });
  });
  cache::makeRoom(path.parent_path());
  return file;
}

void Weights::keep(const std::filesystem::path& folder) {
  if (size_ == 0) return;
  try {
    const std::filesystem::path path = folder / (digest() + ".source");
    kept_ = folder.empty() ? copyInMemory() : keptIn(path);
    if (!folder.empty()) path_ = path;
  } catch (const std::system_error&) {
    kept_ = copyInMemory();
  }
  views_.clear();
}

void Weights::read(const std::function<void(std::string_view)>& take) const {
  for (const std::string_view view : views_) take(view);
  if (!kept_) return;
  Digest found;
  kept_.read([&](std::string_view piece) {
    found.add(piece);
    take(piece);
  });
  if (found.text() == digest()) return;
  std::error_code gone;
  std::filesystem::remove(path_, gone);
  throw Failure(path_.string() + ": this file of rlxc's cache was damaged\n  make a new session");
}

File Weights::copyInMemory() const {
  File copy = File::inMemory();
  read([&](std::string_view piece) { copy.write(piece); });
  return copy;
}

}  // namespace rlx::provider
