#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tools/programs/files/input_file.h"

namespace rlx::tools {

struct ZipEntry {
  std::string name;
  uint64_t flags = 0;
  uint64_t method = 0;
  uint64_t checksum = 0;
  uint64_t storedSize = 0;
  uint64_t size = 0;
  uint64_t headerOffset = 0;
};

/// The directory of a zip or zip64 archive.
std::vector<ZipEntry> readZipDirectory(const InputFile& file);

/// An entry's content, stored or deflated. Reading its last byte verifies its checksum.
std::unique_ptr<ByteSource> openZipEntry(const InputFile& file, const ZipEntry& entry);

}  // namespace rlx::tools
