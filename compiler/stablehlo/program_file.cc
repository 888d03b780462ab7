#include "compiler/stablehlo/program_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "compiler/error.h"
#include "compiler/onnx/file/file_kind.h"

namespace rlx::compiler::stablehlo {
namespace {

constexpr size_t kHeadBytes = 1024;
constexpr size_t kMaxFileBytes = size_t{8} << 30;
constexpr std::string_view kBytecodeMark = "ML\xEFR";

using File = std::unique_ptr<FILE, void (*)(FILE*)>;

File openFile(const std::filesystem::path& path) {
  return {std::fopen(path.c_str(), "rbe"), [](FILE* file) { std::fclose(file); }};
}

/// False at the end of the file.
bool append(FILE* file, std::string& content, size_t most) {
  const size_t size = content.size();
  content.resize(size + most);
  content.resize(size + std::fread(content.data() + size, 1, most, file));
  return content.size() == size + most;
}

/// ONNX's text has comments that start with `#`, where MLIR has aliases: `#loc1 = ...`.
bool startsAsMlir(std::string_view head) {
  head = withoutByteOrderMark(head);
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  for (const std::string_view start :
       {"module @", "module {", "module attributes", "func.func", "\"builtin.module\"", "//"}) {
    if (head.starts_with(start)) return true;
  }
  return head.starts_with(kBytecodeMark) ||
         (head.starts_with("#loc") && head.find(" = loc(") == head.find(' '));
}

void requireSize(uintmax_t bytes) {
  if (bytes <= kMaxFileBytes) return;
  fail("the file is over the limit of 8 GB\n  make the weights inputs, and give them by --const");
}

}  // namespace

bool isProgramFile(const std::filesystem::path& path) {
  if (path.extension() == ".mlir" || path.extension() == ".mlirbc") return true;
  std::error_code error;
  // What is read from a pipe can't be read again.
  const File file = openFile(std::filesystem::is_regular_file(path, error) ? path : "");
  std::string head;
  if (file) append(file.get(), head, kHeadBytes);
  return startsAsMlir(head);
}

std::string readProgramFile(const std::filesystem::path& path) {
  constexpr size_t kBlockBytes = size_t{1} << 16;
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    fail("this is a directory, not a program\n  name the .mlir file");
  }
  const File file = openFile(path);
  if (!file && errno == ENOENT) fail("the file is missing: no such file or directory");
  if (!file) fail("the file can't be opened: {}", std::strerror(errno));
  std::string content;
  bool hasMore = append(file.get(), content, kHeadBytes);
  if (!content.starts_with(kBytecodeMark)) refuseOtherKinds(content, "StableHLO text");
  if (content.starts_with(kBytecodeMark) || content.find('\0') != std::string::npos) {
    fail(
        "the file is {}, not StableHLO text\n"
        "  write the text instead: in JAX that is exported.mlir_module(); for a file of bytecode,\n"
        "  stablehlo-translate --deserialize",
        content.starts_with(kBytecodeMark) ? "MLIR bytecode" : "binary");
  }
  if (const uintmax_t size = std::filesystem::file_size(path, error); !error) {
    requireSize(size);
    content.reserve(size + kBlockBytes);
  }
  for (; hasMore; requireSize(content.size())) hasMore = append(file.get(), content, kBlockBytes);
  if (std::ferror(file.get()) != 0) fail("the file can't be read: {}", std::strerror(errno));
  content.erase(0, content.size() - withoutByteOrderMark(content).size());
  if (content.find_first_not_of(" \t\r\n") == std::string::npos) fail("the file is empty");
  return content;
}

}  // namespace rlx::compiler::stablehlo
