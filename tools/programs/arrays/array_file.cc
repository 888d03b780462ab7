#include "tools/programs/arrays/array_file.h"

#include <algorithm>
#include <array>
#include <set>

#include "tools/programs/arrays/npy.h"
#include "tools/programs/arrays/safetensors.h"
#include "tools/programs/arrays/zip.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

constexpr std::string_view kEntrySuffix = ".npy";
constexpr std::string_view kZipMagic = "PK\x03\x04";
constexpr std::string_view kEmptyZipMagic = "PK\x05\x06";

[[noreturn]] void failOtherKind(std::string_view kind) {
  fail(
      "it is {}, not a .npy or .npz file\n  save arrays with numpy.save or numpy.savez, or as "
      ".safetensors",
      kind);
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
  const ZipReader archive(file);
  const std::vector<std::string> names = archive.names();
  for (const std::string& name : names) {
    if (name.ends_with("/data.pkl")) failOtherKind("a PyTorch checkpoint");
  }
  std::vector<NamedArray> arrays;
  for (size_t index = 0; index < names.size(); ++index) {
    std::string name = names[index];
    // Archivers add folders, and macOS adds its attributes.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    if (name.ends_with(kEntrySuffix)) name.resize(name.size() - kEntrySuffix.size());
    Array array =
        at(fmt::format("entry \"{}\"", name), [&] { return readNpy(*archive.open(index)); });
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
    if (hasSignature(start, kZipMagic) || hasSignature(start, kEmptyZipMagic)) {
      return readNpz(file);
    }
    std::vector<NamedArray> arrays;
    if (hasSignature(start, kNpyMagic)) {
      FileSource source(file);
      arrays.push_back({.name = std::nullopt, .array = readNpy(source)});
    } else if (startsAsSafetensors(start)) {
      for (auto& [name, array] : readSafetensors(file)) {
        arrays.push_back({.name = std::move(name), .array = std::move(array)});
      }
    } else {
      failOtherKind(kindOf(start));
    }
    return arrays;
  });
}

Array& arrayNamed(std::vector<NamedArray>& arrays, const std::string& path,
                  const std::string& name) {
  for (NamedArray& entry : arrays) {
    if (arrays.size() == 1 || entry.name == name) return entry.array;
  }
  fail("{}: none of its {} arrays is named \"{}\"", path, arrays.size(), name);
}

Array readArray(const std::string& path, const std::string& name) {
  std::vector<NamedArray> arrays = readArrays(path);
  return std::move(arrayNamed(arrays, path, name));
}

void writeNpy(OutputFile& file, const rlx_tensor& tensor) {
  const NpyBytes bytes = npyBytesOf(tensor);
  file.write(bytes.header);
  file.write(bytes.elements);
}

void writeNpz(OutputFile& file, std::span<const NamedTensor> tensors) {
  std::vector<ZipEntry> entries;
  std::set<std::string_view> written;
  for (const auto& [name, tensor] : tensors) {
    if (!written.insert(name).second) continue;
    entries.push_back({.name = name + std::string(kEntrySuffix), .content = npyBytesOf(tensor)});
  }
  writeZip(file, entries);
}

}  // namespace rlx::tools
