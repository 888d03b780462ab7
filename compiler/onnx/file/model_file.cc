#include "compiler/onnx/file/model_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>

#include "compiler/error.h"
#include "compiler/onnx/file/file_kind.h"
#include "compiler/onnx/file/proto.h"

namespace rlx::compiler {
namespace {

constexpr size_t kHeadBytes = 1024;
/// Protobuf's limit.
constexpr uintmax_t kMaxFileBytes = std::numeric_limits<int32_t>::max();

bool looksLikeText(std::string_view head) {
  return std::ranges::none_of(
      head, [](unsigned char byte) { return byte < ' ' && std::isspace(byte) == 0; });
}

/// libonnx's parser recurses at each bracket, with no limit of its own.
void requireShallowNesting(std::string_view onnxText) {
  constexpr int kMaxBracketDepth = 400;
  int depth = 0;
  for (size_t index = 0; index < onnxText.size(); ++index) {
    const char letter = onnxText[index];
    if (letter == '#') index = std::min(onnxText.find('\n', index), onnxText.size());
    if (letter == '"') {
      for (++index; index < onnxText.size() && onnxText[index] != '"'; ++index) {
        if (onnxText[index] == '\\') ++index;
      }
    }
    if (letter == '(' || letter == '{' || letter == '[' || letter == '<') ++depth;
    if (letter == ')' || letter == '}' || letter == ']') --depth;
    if (letter == '>' && index > 0 && onnxText[index - 1] != '=') --depth;
    if (depth > kMaxBracketDepth) fail("its brackets are nested over {} deep", kMaxBracketDepth);
  }
}

/// Reads in order and never seeks, so that a pipe will do.
class ModelStream {
 public:
  ModelStream(const std::filesystem::path& path, runtime::Checksum& checksum)
      : file_(std::fopen(path.c_str(), "rbe"), [](FILE* file) { std::fclose(file); }),
        checksum_(checksum) {
    if (!file_ && errno == ENOENT) fail("the file is missing: no such file or directory");
    if (!file_) fail("the file can't be opened: {}", std::strerror(errno));
    head_.resize(kHeadBytes);
    head_.resize(readFile(head_));
  }

  const std::string& head() const { return head_; }

  /// From the start of the file, the head included.
  size_t read(std::span<char> buffer) {
    if (headUsed_ == head_.size()) return readFile(buffer);
    const size_t count = head_.copy(buffer.data(), buffer.size(), headUsed_);
    headUsed_ += count;
    return count;
  }

  std::string readAll() {
    std::string all;
    std::string block(BUFSIZ, '\0');
    while (const size_t count = read(block)) all.append(block, 0, count);
    return all;
  }

 private:
  size_t readFile(std::span<char> buffer) {
    const size_t count = std::fread(buffer.data(), 1, buffer.size(), file_.get());
    if (std::ferror(file_.get()) != 0) fail("the file can't be read: {}", std::strerror(errno));
    checksum_.update(std::as_bytes(buffer.first(count)));
    return count;
  }

  std::unique_ptr<FILE, void (*)(FILE*)> file_;
  runtime::Checksum& checksum_;
  std::string head_;
  size_t headUsed_ = 0;
};

}  // namespace

ModelSpec readModelFile(const std::filesystem::path& path, runtime::Checksum& checksum) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    fail(
        "this is a directory, not a model\n"
        "  name the .onnx file, or give --generate for the folder of a model that generates text");
  }
  ModelStream stream(path, checksum);
  if (stream.head().empty()) fail("the file is empty");
  refuseOtherKinds(stream.head());
  if (std::filesystem::file_size(path, error) > kMaxFileBytes && !error) {
    fail(
        "the file is over 2 GB, which is more than an ONNX file can hold\n"
        "  save the model with its weights as external data");
  }
  if (looksLikeText(stream.head())) return readModelText(stream.readAll());
  return parseBinaryModel([&](std::span<char> buffer) { return stream.read(buffer); });
}

ModelSpec readModelText(std::string_view onnxText) {
  onnxText = withoutByteOrderMark(onnxText);
  if (onnxText.find_first_not_of(" \t\r\n") == std::string_view::npos) fail("the file is empty");
  if (onnxText.find('\0') != std::string_view::npos)
    fail("the file is damaged: it has a null byte");
  requireShallowNesting(onnxText);
  return parseTextModel(std::string(onnxText));
}

}  // namespace rlx::compiler
