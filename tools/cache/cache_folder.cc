#include "tools/cache/cache_folder.h"

#include <strings.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <string>
#include <vector>

namespace rlx::cache {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeyLength = 64;
constexpr std::chrono::hours kAbandonedAfter{24};

struct Entry {
  fs::path path;
  fs::file_time_type lastUse;
  uint64_t bytes;
};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool isAmong(const std::string& word, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words,
                             [&](const char* one) { return strcasecmp(word.c_str(), one) == 0; });
}

/// What follows the key in a file's name. Empty for a file that is not the cache's.
std::string kindOf(const fs::path& path) {
  const std::string name = path.filename();
  return name.find_first_not_of("0123456789abcdef") == kKeyLength ? name.substr(kKeyLength) : "";
}

fs::path stampOf(fs::path plan) {
  return plan.replace_extension(".json");
}

}  // namespace

fs::path defaultFolder() {
  std::string setting = variable("RLX_PLAN_CACHE");
  if (isAmong(setting, {"off", "0", "no", "false"})) return {};
  if (!isAmong(setting, {"", "on", "1", "yes", "true"})) return setting;
  fs::path caches = variable("XDG_CACHE_HOME");
  if (caches.empty()) caches = fs::path(variable("HOME")) / ".cache";
  return caches.is_absolute() ? caches / "rlxc" / "plans" : fs::path();
}

void makeRoom(const fs::path& folder, uint64_t mostBytes) {
  const fs::file_time_type now = fs::file_time_type::clock::now();
  std::error_code ignored;
  std::vector<Entry> large;
  std::vector<Entry> notes;
  uint64_t total = 0;
  for (fs::directory_iterator file(folder, ignored); file != fs::directory_iterator();
       file.increment(ignored)) {
    std::error_code gone;
    Entry entry{file->path(), file->last_write_time(gone), file->file_size(gone)};
    const std::string kind = gone ? "" : kindOf(entry.path);
    if (kind == ".plan") {
      const fs::file_time_type used = fs::last_write_time(stampOf(entry.path), gone);
      if (!gone) entry.lastUse = used;
    }
    if (kind == ".plan" || kind == ".source") {
      total += entry.bytes;
      large.push_back(entry);
    } else if (kind == ".reads" || kind == ".verdicts") {
      notes.push_back(entry);
    } else if (kind.find(".draft") != std::string::npos && entry.lastUse < now - kAbandonedAfter) {
      fs::remove(entry.path, ignored);
    }
  }
  std::ranges::sort(large, {}, &Entry::lastUse);
  size_t oldest = 0;
  for (; oldest + 1 < large.size() && total > mostBytes; ++oldest) {
    const Entry& entry = large[oldest];
    total -= entry.bytes;
    fs::remove(entry.path, ignored);
    if (kindOf(entry.path) == ".plan") fs::remove(stampOf(entry.path), ignored);
  }
  // A note is touched along with each of its plans, so an older one has none left.
  const fs::file_time_type horizon =
      (large.empty() ? now : large[oldest].lastUse) - kAbandonedAfter;
  for (const Entry& note : notes) {
    if (note.lastUse < horizon) fs::remove(note.path, ignored);
  }
}

}  // namespace rlx::cache
