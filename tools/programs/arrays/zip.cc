#include "tools/programs/arrays/zip.h"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <exception>
#include <new>
#include <tuple>

#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

using Archive = std::unique_ptr<zip, void (*)(zip*)>;

[[noreturn]] void failToRead(int code) {
  switch (code) {
    case ZIP_ER_MEMORY: throw std::bad_alloc();
    case ZIP_ER_NOZIP:
    case ZIP_ER_TRUNCATED_ZIP: fail("the file is truncated: the archive has no directory");
    case ZIP_ER_NOPASSWD:
    case ZIP_ER_ENCRNOTSUPP: fail("it is encrypted");
    case ZIP_ER_COMPNOTSUPP:
      fail("it is compressed unusually\n  save it with numpy.savez or numpy.savez_compressed");
    case ZIP_ER_CRC: fail("the archive is damaged: the checksum is wrong");
    case ZIP_ER_READ: fail("can't read the file");
    default: fail("the archive is damaged: its data or its directory is corrupt or truncated");
  }
}

class EntrySource : public ByteSource {
 public:
  EntrySource(zip* archive, size_t index) : entry_(zip_fopen_index(archive, index, 0), zip_fclose) {
    zip_stat_t status;
    if (!entry_ || zip_stat_index(archive, index, 0, &status) != 0) {
      failToRead(zip_error_code_zip(zip_get_error(archive)));
    }
    remaining_ = status.size;
  }

  uint64_t remaining() const override { return remaining_; }

  void read(void* destination, uint64_t count) override {
    remaining_ -= count;
    // libzip checks the sum when it is asked for more than there is.
    char beyond = 0;
    if (zip_fread(entry_.get(), destination, count) != count ||
        (remaining_ == 0 && zip_fread(entry_.get(), &beyond, 1) != 0)) {
      failToRead(zip_error_code_zip(zip_file_get_error(entry_.get())));
    }
  }

 private:
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry_;
  uint64_t remaining_ = 0;
};

/// An empty archive for libzip to fill, whose bytes go to a file.
struct Sink {
  OutputFile& file;
  uint64_t position = 0;
  uint64_t size = 0;
  std::exception_ptr failure;

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Sink& sink = *static_cast<Sink*>(self);
    try {
      return sink.answer(data, length, command);
    } catch (...) {
      sink.failure = std::current_exception();
      return -1;
    }
  }

  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_TELL_WRITE: return static_cast<zip_int64_t>(position);
      case ZIP_SOURCE_SEEK_WRITE:
        position = zip_source_seek_compute_offset(position, size, data, length, nullptr);
        return 0;
      case ZIP_SOURCE_WRITE:
        file.writeAt(position, {static_cast<const char*>(data), length});
        position += length;
        size = std::max(size, position);
        return static_cast<zip_int64_t>(length);
      default: return 0;
    }
  }
};

bool add(zip* archive, const ZipEntry& entry) {
  constexpr zip_uint16_t kFirstOfJanuary1980 = 0x21;
  const auto fragmentOf = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())),
                                 bytes.size()};
  };
  const std::array parts = {fragmentOf(entry.content.header), fragmentOf(entry.content.elements)};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const zip_int64_t index = zip_file_add(archive, entry.name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0) == 0;
}

}  // namespace

ZipReader::ZipReader(const InputFile& file) : archive_(nullptr, zip_discard) {
  const int descriptor = dup(file.descriptor());
  int code = 0;
  archive_.reset(zip_fdopen(descriptor, 0, &code));
  if (archive_) return;
  close(descriptor);
  failToRead(code);
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> names(zip_get_num_entries(archive_.get(), 0));
  for (size_t index = 0; index < names.size(); ++index) {
    const char* name = zip_get_name(archive_.get(), index, ZIP_FL_ENC_RAW);
    if (name == nullptr) failToRead(zip_error_code_zip(zip_get_error(archive_.get())));
    names[index] = name;
  }
  return names;
}

std::unique_ptr<ByteSource> ZipReader::open(size_t index) const {
  return std::make_unique<EntrySource>(archive_.get(), index);
}

void writeZip(OutputFile& file, std::span<const ZipEntry> entries) {
  Sink sink{file};
  zip_source_t* destination = zip_source_function_create(Sink::serve, &sink, nullptr);
  Archive archive(zip_open_from_source(destination, ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) {
    zip_source_free(destination);
    throw std::bad_alloc();
  }
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const ZipEntry& entry : entries) {
    if (entry.name.size() > ZIP_UINT16_MAX) {
      fail("the name \"{}...\" is too long for a .npz file", entry.name.substr(0, 40));
    }
    if (!add(archive.get(), entry)) {
      fail("\"{}\" can't be put in a .npz file: {}", entry.name, zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) == 0) {
    std::ignore = archive.release();  // Closing has freed it.
    return;
  }
  if (sink.failure) std::rethrow_exception(sink.failure);
  fail("the .npz file can't be made: {}", zip_strerror(archive.get()));
}

}  // namespace rlx::tools
