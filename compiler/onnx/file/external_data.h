// Weights and kernels that lie in files beside the model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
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
  /// `checksum` takes in every file that is mapped. `beforeReading`, which may be empty, is told
  /// the location of each.
  ExternalData(std::filesystem::path model, runtime::Checksum& checksum,
               std::function<void(std::string_view location)> beforeReading)
      : model_(std::move(model)), checksum_(checksum), beforeReading_(std::move(beforeReading)) {}

  /// `size` bytes, unless the location states another length. Throws CompileError for a path that
  /// leaves the model's folder, as it is written or by a symbolic link.
  SharedBytes read(const ExternalLocation& location, int64_t size);
  /// All of a file, under the same rules.
  const SharedBytes& whole(const std::string& location);

 private:
  std::filesystem::path pathOf(const std::string& location) const;

  std::filesystem::path model_;
  runtime::Checksum& checksum_;
  std::function<void(std::string_view location)> beforeReading_;
  std::map<std::filesystem::path, SharedBytes> files_;
};

}  // namespace rlx::compiler
