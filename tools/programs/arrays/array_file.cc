#include "tools/programs/arrays/array_file.h"

#include <algorithm>
#include <array>
#include <set>

#include "tools/programs/arrays/npy.h"
#include "tools/programs/arrays/zip_format.h"
#include "tools/programs/arrays/zip_reader.h"
#include "tools/programs/arrays/zip_writer.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

constexpr std::string_view kEntrySuffix = ".npy";

[[noreturn]] void failOtherKind(std::string_view kind) {
  fail("it is {}, not a .npy or .npz file\n  save arrays with numpy.save or numpy.savez", kind);
}

std::string_view kindOf(std::string_view start) {
  struct Signature {
    std::string_view bytes;
    std::string_view kind;
  };
  constexpr std::array<Signature, 9> kSignatures = {{
      {.bytes = "version https://git-lfs", .kind = "a Git LFS pointer (run git lfs pull)"},
      {.bytes = "RLX", .kind = "a plan"},
      {.bytes = "\x08", .kind = "an ONNX model or tensor"},
      {.bytes = "\x80", .kind = "a Python pickle"},
      {.bytes = "\x89PNG", .kind = "a PNG image"},
      {.bytes = "\xFF\xD8\xFF", .kind = "a JPEG image"},
      {.bytes = "\x1F\x8B", .kind = "a gzip file"},
      {.bytes = "<!", .kind = "a web page"},
      {.bytes = "<html", .kind = "a web page"},
  }};
  for (const auto& [bytes, kind] : kSignatures) {
    if (start.starts_with(bytes)) return kind;
  }
  return "a file of another kind";
}

std::vector<NamedArray> readNpz(const InputFile& file) {
  const std::vector<ZipEntry> entries = readZipDirectory(file);
  for (const ZipEntry& entry : entries) {
    if (entry.name.ends_with("/data.pkl")) failOtherKind("a PyTorch checkpoint");
  }
  std::vector<NamedArray> arrays;
  for (const ZipEntry& entry : entries) {
    // Archivers add folders, and macOS adds its attributes.
    if (entry.name.ends_with('/') || entry.name.starts_with("__MACOSX/")) continue;
    std::string name = entry.name;
    if (name.ends_with(kEntrySuffix)) name.resize(name.size() - kEntrySuffix.size());
    Array array =
        at(fmt::format("entry \"{}\"", name), [&] { return readNpy(*openZipEntry(file, entry)); });
    arrays.push_back({.name = std::move(name), .array = std::move(array)});
  }
  return arrays;
}

/// True too for a file so short that it ends inside the signature.
bool hasSignature(std::string_view start, std::string_view signature) {
  return signature.starts_with(start.substr(0, signature.size()));
}

}  // namespace

std::vector<NamedArray> readArrays(const std::string& path) {
  return at(path, [&] {
    const InputFile file(path);
    const std::string start = file.read(0, std::min<uint64_t>(file.size(), 256));
    if (hasSignature(start, zip::kLocalHeader) || hasSignature(start, zip::kEnd)) {
      return readNpz(file);
    }
    if (!hasSignature(start, kNpyMagic)) failOtherKind(kindOf(start));
    FileSource source(file, 0, file.size());
    std::vector<NamedArray> arrays;
    arrays.push_back({.name = std::nullopt, .array = readNpy(source)});
    return arrays;
  });
}

Array readArray(const std::string& path, const std::string& name) {
  std::vector<NamedArray> arrays = readArrays(path);
  for (NamedArray& entry : arrays) {
    if (arrays.size() == 1 || entry.name == name) return std::move(entry.array);
  }
  fail("{}: none of its {} arrays is named \"{}\"", path, arrays.size(), name);
}

void writeNpy(OutputFile& file, const rlx_tensor& tensor) {
  const NpyBytes bytes = npyBytesOf(tensor);
  file.write(bytes.header);
  file.write(bytes.elements);
}

void writeNpz(OutputFile& file, std::span<const NamedTensor> tensors) {
  ZipWriter archive(file);
  std::set<std::string_view> written;
  for (const auto& [name, tensor] : tensors) {
    if (!written.insert(name).second) continue;
    const NpyBytes bytes = npyBytesOf(tensor);
    archive.add(name + std::string(kEntrySuffix), {bytes.header, bytes.elements});
  }
  archive.finish();
}

}  // namespace rlx::tools
