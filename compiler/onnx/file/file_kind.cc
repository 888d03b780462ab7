#include "compiler/onnx/file/file_kind.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <string>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kLfsStart = "version https://git-lfs";
constexpr std::string_view kExportFromTorch = "export the model with torch.onnx.export";
constexpr std::string_view kConvert = "convert the model to ONNX first";
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kGiveArrays = "arrays are inputs: give them to rlx-run with -i";

struct FileKind {
  size_t offset;
  std::string_view bytes;
  std::string_view name;
  std::string_view remedy;
  /// Must also occur somewhere in the head.
  std::string_view clue = {};
};

constexpr std::array kKinds = {
    FileKind{0, kLfsStart, "a Git LFS pointer", "fetch the real file: git lfs pull"},
    FileKind{0, "RLXPLAN", "a compiled plan", "run it with rlx-run"},
    FileKind{0, "PK\3\4", "a PyTorch checkpoint (a zip archive)", kExportFromTorch, ".pkl"},
    FileKind{0, "PK\3\4", "a NumPy .npz archive", kGiveArrays, ".npy"},
    FileKind{0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint", kExportFromTorch},
    FileKind{0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", kExportFromTorch},
    FileKind{0, "\x80\x03", "a Python pickle, such as a PyTorch checkpoint", kExportFromTorch},
    FileKind{0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint", kExportFromTorch},
    FileKind{0, "\x80\x05", "a Python pickle, such as a PyTorch checkpoint", kExportFromTorch},
    FileKind{0, "\x93NUMPY", "a NumPy .npy array", kGiveArrays},
    FileKind{4, "\0\0\0\0{\""sv, "a safetensors file of weights", kExportFromTorch},
    FileKind{0, "GGUF", "a GGUF model", kConvert},
    FileKind{0, "\x89HDF", "an HDF5 file, such as a Keras model", kConvert},
    FileKind{4, "TFL3", "a TensorFlow Lite model", kConvert},
    FileKind{4, "ORTM", "in ONNX Runtime's .ort format",
             "compile the .onnx file that it came from"},
    FileKind{0, "\x1F\x8B", "a gzip archive", kUnpack},
    FileKind{257, "ustar\0"sv, "a tar archive", kUnpack},
    FileKind{0, "\177ELF", "a program or library", "name the .onnx file"},
    FileKind{0, "\xFF\xFE", "UTF-16 text", "save ONNX text as UTF-8"},
    FileKind{0, "\xFE\xFF", "UTF-16 text", "save ONNX text as UTF-8"},
};

/// In lower case, from the first character that shows.
std::string startOfText(std::string_view head) {
  head = withoutByteOrderMark(head);
  std::string start(head.substr(std::min(head.find_first_not_of(" \t\r\n"), head.size())));
  for (char& letter : start) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return start;
}

}  // namespace

std::string_view withoutByteOrderMark(std::string_view head) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return head.starts_with(kMark) ? head.substr(kMark.size()) : head;
}

bool isGitLfsPointer(std::string_view head) {
  return head.starts_with(kLfsStart);
}

void refuseOtherKinds(std::string_view head, std::string_view wanted) {
  const auto refuse = [wanted](std::string_view name, std::string_view remedy) {
    fail("the file is {}, not {}\n  {}", name, wanted, remedy);
  };
  for (const FileKind& kind : kKinds) {
    if (head.size() > kind.offset && head.substr(kind.offset).starts_with(kind.bytes) &&
        head.find(kind.clue) != std::string_view::npos) {
      refuse(kind.name, kind.remedy);
    }
  }
  const std::string start = startOfText(head);
  for (const std::string_view tag : {"<!", "<html", "<head", "<body", "<?xml"}) {
    if (start.starts_with(tag)) {
      refuse("a web page (HTML or XML)", "download the file itself, not the page that shows it");
    }
  }
  if (start.starts_with("{")) refuse("JSON", "name the .onnx file");
}

}  // namespace rlx::compiler
