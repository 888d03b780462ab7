#include "tools/programs/arrays/zip_reader.h"

#include <zlib.h>

#include <algorithm>
#include <new>

#include "tools/programs/arrays/little_endian.h"
#include "tools/programs/arrays/zip_format.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

[[noreturn]] void failDamaged(std::string_view cause) {
  fail("the archive is damaged: {}", cause);
}

/// Reads the fields of a record in order.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  size_t remaining() const { return rest_.size(); }

  std::string_view bytes(size_t count) {
    if (count > rest_.size()) failDamaged("a record of its directory is cut short");
    const std::string_view field = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return field;
  }
  uint64_t number(size_t width) { return readLittleEndian(bytes(width)); }
  void skip(size_t count) { bytes(count); }
  void expect(std::string_view signature) {
    if (bytes(signature.size()) != signature) failDamaged("a record is not where it should be");
  }

 private:
  std::string_view rest_;
};

/// The end record is the last thing in the file, but for a comment of up to 64 KiB.
uint64_t findEndRecord(const InputFile& file) {
  const uint64_t length = std::min(file.size(), zip::kEndSize + zip::kLargest16BitField);
  const std::string tail = file.read(file.size() - length, length);
  const size_t position =
      length < zip::kEndSize ? std::string::npos : tail.rfind(zip::kEnd, length - zip::kEndSize);
  if (position == std::string::npos) fail("the file is truncated: the archive has no directory");
  return file.size() - length + position;
}

std::string readDirectoryBytes(const InputFile& file) {
  const uint64_t end = findEndRecord(file);
  std::string record = file.read(end, zip::kEndSize);
  size_t width = 4;
  if (end >= zip::kEnd64LocatorSize) {
    const std::string locator = file.read(end - zip::kEnd64LocatorSize, zip::kEnd64LocatorSize);
    if (locator.starts_with(zip::kEnd64Locator)) {
      record = file.read(readLittleEndian(locator.substr(8, 8)), zip::kEnd64Size);
      width = 8;
    }
  }
  // Both kinds of record give the directory's size and then its offset.
  Fields fields(record);
  fields.expect(width == 8 ? zip::kEnd64 : zip::kEnd);
  fields.skip(width == 8 ? 36 : 8);
  const uint64_t size = fields.number(width);
  return file.read(fields.number(width), size);
}

void readZip64Fields(Fields extras, ZipEntry& entry) {
  while (extras.remaining() >= 4) {
    const uint64_t tag = extras.number(2);
    Fields extra(extras.bytes(extras.number(2)));
    if (tag != zip::kZip64Tag) continue;
    for (uint64_t* field : {&entry.size, &entry.storedSize, &entry.headerOffset}) {
      if (*field == zip::kSeeZip64) *field = extra.number(8);
    }
  }
}

ZipEntry readDirectoryEntry(Fields& fields) {
  ZipEntry entry;
  fields.expect(zip::kDirectoryEntry);
  fields.skip(4);  // Versions.
  entry.flags = fields.number(2);
  entry.method = fields.number(2);
  fields.skip(4);  // Time and date.
  entry.checksum = fields.number(4);
  entry.storedSize = fields.number(4);
  entry.size = fields.number(4);
  const uint64_t nameLength = fields.number(2);
  const uint64_t extrasLength = fields.number(2);
  const uint64_t commentLength = fields.number(2);
  fields.skip(8);  // Disk and attributes.
  entry.headerOffset = fields.number(4);
  entry.name = fields.bytes(nameLength);
  readZip64Fields(Fields(fields.bytes(extrasLength)), entry);
  fields.skip(commentLength);
  return entry;
}

uint64_t contentOffset(const InputFile& file, const ZipEntry& entry) {
  const std::string header = file.read(entry.headerOffset, zip::kLocalHeaderSize);
  Fields fields(header);
  fields.expect(zip::kLocalHeader);
  fields.skip(22);  // What the directory also says.
  const uint64_t nameLength = fields.number(2);
  return entry.headerOffset + zip::kLocalHeaderSize + nameLength + fields.number(2);
}

class EntrySource : public ByteSource {
 public:
  EntrySource(const InputFile& file, const ZipEntry& entry)
      : stored_(file, contentOffset(file, entry), entry.storedSize),
        remaining_(entry.size),
        expectedChecksum_(entry.checksum),
        deflated_(entry.method == zip::kDeflated) {
    // A negative window size asks for a raw stream, without zlib's own header.
    if (deflated_ && inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~EntrySource() override {
    if (deflated_) inflateEnd(&stream_);
  }
  EntrySource(const EntrySource&) = delete;
  EntrySource& operator=(const EntrySource&) = delete;

  uint64_t remaining() const override { return remaining_; }

  void read(void* destination, uint64_t count) override {
    auto* bytes = static_cast<Bytef*>(destination);
    for (uint64_t done = 0; done < count; done += kBlock) {
      const auto length = static_cast<uInt>(std::min(count - done, kBlock));
      if (deflated_) {
        inflateInto(bytes + done, length);
      } else {
        stored_.read(bytes + done, length);
      }
      checksum_ = crc32(checksum_, bytes + done, length);
    }
    remaining_ -= count;
    if (remaining_ == 0 && checksum_ != expectedChecksum_) failDamaged("the checksum is wrong");
  }

 private:
  /// Small enough to be summed while it is still in the cache.
  static constexpr uint64_t kBlock = uint64_t{256} << 10U;

  void inflateInto(Bytef* destination, uInt count) {
    stream_.next_out = destination;
    stream_.avail_out = count;
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        compressed_.resize(std::min(stored_.remaining(), kBlock));
        stored_.read(compressed_.data(), compressed_.size());
        stream_.next_in = compressed_.data();
        stream_.avail_in = compressed_.size();
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0)) {
        failDamaged("the compressed data is corrupt or truncated");
      }
    }
  }

  FileSource stored_;
  uint64_t remaining_;
  uint64_t expectedChecksum_;
  uLong checksum_ = 0;
  bool deflated_;
  z_stream stream_ = {};
  std::vector<Bytef> compressed_;
};

}  // namespace

std::vector<ZipEntry> readZipDirectory(const InputFile& file) {
  const std::string directory = readDirectoryBytes(file);
  std::vector<ZipEntry> entries;
  for (Fields fields(directory); fields.remaining() > 0;) {
    entries.push_back(readDirectoryEntry(fields));
  }
  return entries;
}

std::unique_ptr<ByteSource> openZipEntry(const InputFile& file, const ZipEntry& entry) {
  if ((entry.flags & zip::kEncryptedFlag) != 0) fail("it is encrypted");
  if (entry.method != zip::kStored && entry.method != zip::kDeflated) {
    fail("it is compressed by zip method {}\n  save it with numpy.savez or numpy.savez_compressed",
         entry.method);
  }
  // Deflate spends at least two bits on each run of 258 bytes.
  constexpr uint64_t kBestDeflateRatio = 1032;
  const bool plausible = entry.method == zip::kStored
                             ? entry.size == entry.storedSize
                             : entry.size / kBestDeflateRatio <= entry.storedSize;
  if (entry.storedSize > file.size() || !plausible) {
    failDamaged(fmt::format("an entry claims {} bytes, more than it can hold", entry.size));
  }
  return std::make_unique<EntrySource>(file, entry);
}

}  // namespace rlx::tools
