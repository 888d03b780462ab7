#include "tools/programs/arrays/zip_writer.h"

#include <zlib.h>

#include <algorithm>

#include "tools/programs/arrays/little_endian.h"
#include "tools/programs/arrays/zip_format.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

constexpr uint64_t kZip64Version = 45;

std::string zip64Extra(std::initializer_list<uint64_t> values) {
  std::string extra;
  appendLittleEndian(extra, zip::kZip64Tag, 2);
  appendLittleEndian(extra, 8 * values.size(), 2);
  for (const uint64_t value : values) appendLittleEndian(extra, value, 8);
  return extra;
}

/// The fields that a local header and a directory entry have in common.
void appendEntryFields(std::string& record, std::string_view name, uint64_t checksum,
                       std::string_view extra) {
  constexpr uint64_t kFirstOfJanuary1980 = 0x21;
  appendLittleEndian(record, kZip64Version, 2);
  appendLittleEndian(record, isUtf8(name) ? zip::kUtf8Flag : 0, 2);
  appendLittleEndian(record, zip::kStored, 2);
  appendLittleEndian(record, 0, 2);  // Midnight.
  appendLittleEndian(record, kFirstOfJanuary1980, 2);
  appendLittleEndian(record, checksum, 4);
  appendLittleEndian(record, zip::kSeeZip64, 4);  // Stored size.
  appendLittleEndian(record, zip::kSeeZip64, 4);  // Size.
  appendLittleEndian(record, name.size(), 2);
  appendLittleEndian(record, extra.size(), 2);
}

}  // namespace

void ZipWriter::add(std::string_view name, std::initializer_list<std::string_view> parts) {
  if (name.size() > zip::kLargest16BitField) {
    fail("the name \"{}...\" is too long for a .npz file", name.substr(0, 40));
  }
  uint64_t size = 0;
  uLong checksum = 0;
  for (const std::string_view part : parts) {
    if (part.empty()) continue;  // zlib takes a null pointer as a request to start again.
    size += part.size();
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }

  const std::string directoryExtra = zip64Extra({size, size, offset_});
  directory_ += zip::kDirectoryEntry;
  appendLittleEndian(directory_, kZip64Version, 2);
  appendEntryFields(directory_, name, checksum, directoryExtra);
  directory_.append(10, '\0');                        // Comment length, disk and attributes.
  appendLittleEndian(directory_, zip::kSeeZip64, 4);  // Offset.
  directory_.append(name).append(directoryExtra);
  ++entryCount_;

  const std::string localExtra = zip64Extra({size, size});
  std::string header(zip::kLocalHeader);
  appendEntryFields(header, name, checksum, localExtra);
  write(header.append(name).append(localExtra));
  for (const std::string_view part : parts) write(part);
}

void ZipWriter::finish() {
  const uint64_t directoryOffset = offset_;
  write(directory_);

  std::string end;
  // NumPy knows an empty archive only by a plain end record at its start.
  if (entryCount_ > 0) {
    end += zip::kEnd64;
    appendLittleEndian(end, zip::kEnd64Size - 12, 8);  // The bytes of the record that follow.
    appendLittleEndian(end, kZip64Version, 2);
    appendLittleEndian(end, kZip64Version, 2);
    end.append(8, '\0');  // Disks.
    for (const uint64_t field : {entryCount_, entryCount_, directory_.size(), directoryOffset}) {
      appendLittleEndian(end, field, 8);
    }
    end += zip::kEnd64Locator;
    appendLittleEndian(end, 0, 4);  // Disk.
    appendLittleEndian(end, offset_, 8);
    appendLittleEndian(end, 1, 4);  // Disk count.
  }
  end += zip::kEnd;
  end.append(4, '\0');  // Disks.
  appendLittleEndian(end, std::min(entryCount_, zip::kLargest16BitField), 2);
  appendLittleEndian(end, std::min(entryCount_, zip::kLargest16BitField), 2);
  appendLittleEndian(end, std::min(directory_.size(), zip::kSeeZip64), 4);
  appendLittleEndian(end, std::min(directoryOffset, zip::kSeeZip64), 4);
  appendLittleEndian(end, 0, 2);  // Comment length.
  write(end);
}

void ZipWriter::write(std::string_view bytes) {
  file_.write(bytes);
  offset_ += bytes.size();
}

}  // namespace rlx::tools
