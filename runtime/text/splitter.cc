#include "runtime/text/splitter.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/text/characters.h"
#include "runtime/system/error.h"
#include "runtime/text/quoted.h"

namespace rlx::runtime {
namespace {

/// The position after the character at `position`, which may be the end.
size_t after(std::string_view text, size_t position) {
  return position + (position < text.size() ? cpu::firstCharacter(text.substr(position)).bytes : 1);
}

/// The first position from `position` on where white space starts or, if `isSpace`, ends.
size_t endOfRun(std::string_view text, size_t position, bool isSpace) {
  while (position < text.size()) {
    const cpu::Character next = cpu::firstCharacter(text.substr(position));
    if (cpu::isWhitespace(next.code) != isSpace) break;
    position += next.bytes;
  }
  return position;
}

}  // namespace

Splitter::Splitter(const fb::SplitText& fields)
    : splitting_(fields.splitting()),
      maxSplits_(fields.maxSplits()),
      minCharacters_(fields.minCharacters()) {
  using enum fb::Splitting;
  const auto& patterns = *fields.patterns();
  require(splitting_ <= MAX && fields.minCharacters() > 0, "a known way to split");
  if (splitting_ == Delimiter || splitting_ == Matches) {
    require(patterns.size() == 1 && !patterns[0]->empty(), "one pattern");
    delimiter_ = patterns[0]->string_view();
  }
  if (splitting_ == Matches) runSet_ = runSetOf(patterns[0]->string_view());
  if (splitting_ != Separators && (splitting_ != Matches || runSet_)) return;
  for (const flatbuffers::String* pattern : patterns) regexes_.emplace_back(pattern->string_view());
}

/// scikit-learn's converter writes such a pattern, and a table is many times faster than a search.
std::optional<Splitter::ByteSet> Splitter::runSetOf(std::string_view pattern) {
  if (!pattern.starts_with('[') || !pattern.ends_with("]+") || pattern.size() == 3) return {};
  const auto isPlain = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_' || letter == '\'';
  };
  ByteSet members{};
  for (std::string_view rest = pattern.substr(1, pattern.size() - 3); !rest.empty();) {
    const size_t length = rest.size() >= 3 && rest[1] == '-' ? 3 : 1;
    const char first = rest.front();
    const char last = rest[length - 1];
    if (!isPlain(first) || !isPlain(last) || last < first) return {};
    std::fill(members.begin() + first, members.begin() + last + 1, true);
    rest.remove_prefix(length);
  }
  return members;
}

std::span<const TextSpan> Splitter::split(std::string_view text, cpu::StopPoll& poll) {
  using enum fb::Splitting;
  pieces_.clear();
  const bool readsCharacters = splitting_ != Delimiter && splitting_ != Whitespace;
  if (readsCharacters && !cpu::countCharacters(text)) failNotUtf8(text);
  switch (splitting_) {
    case Delimiter: splitAtDelimiter(text); break;
    case Whitespace: splitAtWhitespace(text); break;
    case Separators: splitAtSeparators(text, poll); break;
    case Matches: runSet_ ? findRuns(text) : findMatches(text, poll); break;
    case Characters:
      for (size_t start = 0; start < text.size(); start = after(text, start)) {
        add(start, after(text, start));
      }
  }
  return pieces_;
}

bool Splitter::isLongEnough(std::string_view piece) const {
  if (piece.size() < minCharacters_) return false;
  return minCharacters_ == 1 || cpu::countCharacters(piece).value_or(0) >= minCharacters_;
}

void Splitter::add(size_t begin, size_t end) {
  pieces_.push_back({static_cast<uint32_t>(begin), static_cast<uint32_t>(end - begin)});
}

void Splitter::splitAtDelimiter(std::string_view text) {
  if (text.empty()) return;
  size_t start = 0;
  while (hasSplitsLeft()) {
    // Unlike `find`, it takes linear time for any delimiter.
    const void* found =
        memmem(text.data() + start, text.size() - start, delimiter_.data(), delimiter_.size());
    if (found == nullptr) break;
    const size_t end = static_cast<const char*>(found) - text.data();
    add(start, end);
    start = end + delimiter_.size();
  }
  add(start, text.size());
}

void Splitter::splitAtWhitespace(std::string_view text) {
  for (size_t start = endOfRun(text, 0, true); start < text.size();) {
    const size_t end = endOfRun(text, start, false);
    if (pieces_.empty() || maxSplits_ < 0 || std::ssize(pieces_) <= maxSplits_) {
      add(start, end);
    } else {
      pieces_.back().length = static_cast<uint32_t>(end - pieces_.back().start);
    }
    start = endOfRun(text, end, true);
  }
}

void Splitter::splitAtSeparators(std::string_view text, cpu::StopPoll& poll) {
  add(0, text.size());
  for (const Regex& separator : regexes_) {
    const size_t count = pieces_.size();
    for (size_t index = 0; index < count; ++index) {
      const size_t offset = pieces_[index].start;
      const std::string_view whole = text.substr(offset, pieces_[index].length);
      for (size_t start = 0; start <= whole.size() && !poll.mustStopAfter(std::ssize(whole) + 1);) {
        const Regex::Match gap =
            separator.search(whole, start).value_or(Regex::Match{whole.size(), whole.size()});
        if (isLongEnough(whole.substr(start, gap.begin - start))) {
          add(offset + start, offset + gap.begin);
        }
        start = gap.end > gap.begin ? gap.end : after(whole, gap.begin);
      }
    }
    pieces_.erase(pieces_.begin(), pieces_.begin() + static_cast<ptrdiff_t>(count));
  }
}

void Splitter::findMatches(std::string_view text, cpu::StopPoll& poll) {
  for (size_t start = 0; start < text.size() && !poll.mustStopAfter(std::ssize(text));) {
    const std::optional<Regex::Match> match = regexes_.front().search(text, start);
    if (!match) return;
    const bool isKept = isLongEnough(text.substr(match->begin, match->end - match->begin));
    if (isKept) add(match->begin, match->end);
    start = isKept ? match->end : after(text, match->begin);
  }
}

void Splitter::findRuns(std::string_view text) {
  const ByteSet& members = *runSet_;
  for (size_t end = 0; end < text.size(); ++end) {
    const size_t start = end;
    while (end < text.size() && members[static_cast<unsigned char>(text[end])]) ++end;
    if (end - start >= minCharacters_) add(start, end);
  }
}

}  // namespace rlx::runtime
