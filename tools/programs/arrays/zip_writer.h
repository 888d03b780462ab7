#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "tools/programs/files/output_file.h"

namespace rlx::tools {

/// Writes an uncompressed archive in one pass. Its entries carry a fixed date, so that the same
/// content gives the same bytes, and always use zip64 fields, so that size changes nothing.
class ZipWriter {
 public:
  explicit ZipWriter(OutputFile& file) : file_(file) {}

  /// The entry's content is the parts, one after the other.
  void add(std::string_view name, std::initializer_list<std::string_view> parts);
  /// Writes the directory. The caller commits the file.
  void finish();

 private:
  void write(std::string_view bytes);

  OutputFile& file_;
  uint64_t offset_ = 0;
  uint64_t entryCount_ = 0;
  std::string directory_;
};

}  // namespace rlx::tools
