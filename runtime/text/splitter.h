#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/cpu/context.h"
#include "runtime/text/regex.h"
#include "schemas/text_generated.h"

namespace rlx::runtime {

/// Where a piece lies in its string.
struct TextSpan {
  uint32_t start;
  uint32_t length;
};

/// Finds the pieces of strings, as the schema's SplitText describes.
class Splitter {
 public:
  explicit Splitter(const fb::SplitText& fields);

  /// Valid until the next call. Throws for text that is read as characters, and isn't UTF-8.
  std::span<const TextSpan> split(std::string_view text, cpu::StopPoll& poll);

 private:
  using ByteSet = std::array<bool, 256>;

  static std::optional<ByteSet> runSetOf(std::string_view pattern);
  bool hasSplitsLeft() const { return maxSplits_ < 0 || std::ssize(pieces_) < maxSplits_; }
  bool isLongEnough(std::string_view piece) const;
  void add(size_t begin, size_t end);
  void splitAtDelimiter(std::string_view text);
  void splitAtWhitespace(std::string_view text);
  void splitAtSeparators(std::string_view text, cpu::StopPoll& poll);
  void findMatches(std::string_view text, cpu::StopPoll& poll);
  void findRuns(std::string_view text);

  fb::Splitting splitting_;
  int64_t maxSplits_;
  size_t minCharacters_;
  std::string_view delimiter_;
  std::vector<Regex> regexes_;
  /// Takes the place of an expression such as `[a-z0-9_]+`.
  std::optional<ByteSet> runSet_;
  std::vector<TextSpan> pieces_;
};

}  // namespace rlx::runtime
