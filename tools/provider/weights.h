#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/provider/digest.h"
#include "tools/provider/files.h"

namespace rlx::provider {

/// The external data of a subgraph's model. It starts as views of ONNX Runtime's tensors.
class Weights {
 public:
  /// The compiler gets the data under this descriptor, beside a model in /proc/self/fd.
  static constexpr int kDescriptor = 4;
  static std::string location() { return std::to_string(kDescriptor); }

  /// Gives their offset.
  size_t add(std::string_view bytes);
  size_t size() const { return size_; }
  std::string digest() const { return digest_.text(); }

  /// Ends the need for the views, whose tensors ONNX Runtime then frees. The bytes go into the
  /// cache's folder, or else stay in memory.
  void keep(const std::filesystem::path& folder);
  /// In pieces. Throws if the cache's copy turns out to be damaged.
  void read(const std::function<void(std::string_view piece)>& take) const;
  File copyInMemory() const;

 private:
  File keptIn(const std::filesystem::path& path) const;

  std::vector<std::string_view> views_;
  size_t size_ = 0;
  Digest digest_;
  File kept_;
  std::filesystem::path path_;  ///< Of `kept_`, if it is in the cache.
};

}  // namespace rlx::provider
