// Zip archives through libzip, read from an InputFile and written to an OutputFile.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tools/programs/arrays/npy.h"
#include "tools/programs/files/input_file.h"
#include "tools/programs/files/output_file.h"

struct zip;

namespace rlx::tools {

class ZipReader {
 public:
  explicit ZipReader(const InputFile& file);

  std::vector<std::string> names() const;
  /// Reading an entry's last byte verifies its checksum. The reader must outlive it.
  std::unique_ptr<ByteSource> open(size_t index) const;

 private:
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

struct ZipEntry {
  std::string name;
  NpyBytes content;
};

/// Uncompressed, and with a fixed date, so that the same entries give the same bytes. The caller
/// commits the file.
void writeZip(OutputFile& file, std::span<const ZipEntry> entries);

}  // namespace rlx::tools
