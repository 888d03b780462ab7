#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace rlx::tools {

/// A file that is replaced whole, by `commit`, or left as it was. A symbolic link is written
/// through, a replaced file keeps its permissions, and a device, a pipe or an open file that has no
/// name is written directly.
class OutputFile {
 public:
  /// Fails at once where the file can't be written, so construct it before the long work.
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// Unbuffered.
  void write(std::string_view bytes);
  /// In place of `write`, for a format that goes back over its bytes. What a device or a pipe will
  /// get is held in memory until `commit`.
  void writeAt(uint64_t offset, std::string_view bytes);
  /// Lets those who may read it execute it, or no one. A pipe or a device stays as it is.
  void setExecutable(bool isExecutable);
  void commit();

  /// Whether the bytes go where the program prints.
  bool isStandardOutput() const;
  /// A path at which what was written so far can be read; empty for a device or a pipe.
  std::string draftPath() const;

 private:
  void openDraft();
  void writeHeld();
  [[noreturn]] void failToWrite() const;

  std::string path_;
  std::string destination_;  ///< With links resolved; empty where there is no draft.
  std::string draftName_;    ///< Empty while the draft has no name.
  std::string held_;         ///< What `writeAt` has not written yet.
  uint64_t heldOffset_ = 0;
  bool isNameless_ = false;
  int descriptor_ = -1;
};

/// Fails where writing `output` would destroy `input`, under whatever name.
void requireDistinct(const std::string& output, const std::string& input);
void requireDistinct(const std::string& output, std::span<const std::string> inputs);
/// Fails where both paths lead to one file, which need not exist yet.
void requireTwoOutputs(const std::string& first, const std::string& second);

}  // namespace rlx::tools
