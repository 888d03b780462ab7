#include "tools/provider/settings.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <string_view>

#include "tools/cache/cache_folder.h"

namespace rlx::provider {
namespace {

using Table = std::map<std::string_view, std::string_view>;

constexpr std::string_view kPrefix = "ep.rlxexecutionprovider.";

// These have the names of the Python package's options.
const Table kValueFlags = {
    {"target", "--target"},   {"precision", "--precision"}, {"weights", "--weights"},
    {"kernels", "--kernels"}, {"unroll", "--unroll"},       {"cuda_arch", "--cuda-arch"},
    {"scan_on", "--scan-on"},
};
/// Each is given where its option is off.
const Table kSwitchFlags = {{"optimize", "-O0"}, {"winograd", "--no-winograd"}};

[[noreturn]] void refuse(const std::string& key, const std::string& cause) {
  throw Failure(std::string(kProviderName) + ": the option \"" + key + "\" " + cause,
                ORT_INVALID_ARGUMENT);
}

std::optional<bool> truthOf(std::string word) {
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  return std::nullopt;
}

bool switchOf(const std::string& key, const std::string& word) {
  const std::optional<bool> isOn = truthOf(word);
  if (!isOn) refuse(key, "is \"" + word + "\", but must be 0 or 1");
  return *isOn;
}

template <typename Number>
Number numberOf(const std::string& key, const std::string& text) {
  Number number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end || !(number > 0 || number == 0)) {
    refuse(key, "is \"" + text + "\", but must be a number of 0 or more");
  }
  return number;
}

std::string knownOptions() {
  std::string names = "threads, seed, timeout, device_id, cache, native_code, skip_passes";
  for (const Table* table : {&kValueFlags, &kSwitchFlags}) {
    for (const auto& [name, flag] : *table) names += ", " + std::string(name);
  }
  return names;
}

}  // namespace

Settings::Settings(const OrtSessionOptions* options) {
  const auto pairs = create<OrtKeyValuePairs>(ort().GetSessionOptionsConfigEntries, options);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  ort().GetKeyValuePairs(pairs.get(), &keys, &values, &count);
  // In order, since the flags are part of a plan's key.
  std::map<std::string, std::string> entries;
  for (size_t index = 0; index < count; ++index) entries[keys[index]] = values[index];
  for (const auto& [key, value] : entries) {
    if (key.starts_with(kPrefix)) take(key.substr(kPrefix.size()), value);
  }
  mayFallBack = entries["session.disable_cpu_ep_fallback"] != "1";
  writesContext = entries["ep.context_enable"] == "1";
  embedsContext = entries["ep.context_embed_mode"] == "1";
  contextModel = entries["ep.context_file_path"];
}

void Settings::take(const std::string& key, const std::string& value) {
  if (const auto flag = kValueFlags.find(key); flag != kValueFlags.end()) {
    flags.push_back(std::string(flag->second) + "=" + value);
    targetsCuda |= key == "target" && value == "cuda";
  } else if (const auto off = kSwitchFlags.find(key); off != kSwitchFlags.end()) {
    if (!switchOf(key, value)) flags.emplace_back(off->second);
  } else if (key == "skip_passes") {
    for (size_t start = 0; start < value.size();) {
      const size_t end = std::min(value.find(',', start), value.size());
      flags.push_back("--skip-pass=" + value.substr(start, end - start));
      start = end + 1;
    }
  } else if (key == "native_code") {
    runsNativeCode = switchOf(key, value);
    if (!*runsNativeCode) flags.emplace_back("--no-native-code");
  } else if (key == "threads") {
    threads = numberOf<int>(key, value);
  } else if (key == "seed") {
    seed = numberOf<uint64_t>(key, value);
  } else if (key == "timeout") {
    timeoutSeconds = numberOf<double>(key, value);
  } else if (key == "device_id") {
    device = numberOf<int>(key, value);
  } else if (key == "cache") {
    cache_ = value;
  } else {
    refuse(key, "is unknown; there are: " + knownOptions());
  }
}

std::filesystem::path Settings::cacheFolder(bool isModelOnDisk) const {
  const std::optional<bool> isOn = cache_ ? truthOf(*cache_) : isModelOnDisk;
  std::filesystem::path folder = isOn ? "" : *cache_;
  if (isOn.value_or(false)) folder = cache::defaultFolder();
  return folder.empty() ? folder : std::filesystem::absolute(folder);
}

}  // namespace rlx::provider
