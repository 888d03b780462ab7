// Weights and kernels that lie in files beside the model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "runtime/plan/checksum.h"

namespace rlx::compiler {

/// As the model spells it; the numbers may be empty.
struct ExternalLocation {
  std::string path;
  std::string offset;
  std::string length;
};

struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
};

/// Maps each file once, when it is first needed.
class ExternalData {
 public:
  /// `checksum` takes in every file that is mapped.
  ExternalData(std::filesystem::path folder, runtime::Checksum& checksum)
      : folder_(std::move(folder)), checksum_(checksum) {}

  /// `size` bytes, unless the location states another length. Throws CompileError for a path that
  /// leaves the folder as it is written; symbolic links are followed.
  SharedBytes read(const ExternalLocation& location, int64_t size);
  /// All of a file, under the same rules.
  const SharedBytes& whole(const std::string& location);

 private:
  std::filesystem::path pathOf(const std::string& location) const;
  const SharedBytes& file(const std::filesystem::path& path);

  std::filesystem::path folder_;
  runtime::Checksum& checksum_;
  std::map<std::filesystem::path, SharedBytes> files_;
};

}  // namespace rlx::compiler
