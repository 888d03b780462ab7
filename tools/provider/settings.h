#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/provider/ort_api.h"

namespace rlx::provider {

/// The provider's options, and those of the session that concern it.
struct Settings {
  /// Throws Failure for an option that is unknown or malformed. rlxc judges the flags' values.
  explicit Settings(const OrtSessionOptions* options);

  /// Empty for none. What its owner keeps in memory goes to disk only on request.
  std::filesystem::path cacheFolder(bool isModelOnDisk) const;

  std::vector<std::string> flags;
  std::optional<int> threads;  ///< Absent: ONNX Runtime's own do the work.
  std::optional<uint64_t> seed;
  double timeoutSeconds = 0;
  int device = 0;
  std::optional<bool> runsNativeCode;  ///< Absent: that of its own plans, and of executable files.
  bool targetsCuda = false;
  bool mayFallBack = true;

  bool writesContext = false;
  bool embedsContext = false;
  std::filesystem::path contextModel;

 private:
  void take(const std::string& key, const std::string& value);

  std::optional<std::string> cache_;
};

}  // namespace rlx::provider
