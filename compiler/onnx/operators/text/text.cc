// Operators that join, split, match and clean strings.
#include "compiler/ir/ops/tabular/text.h"

#include <algorithm>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/selection.h"
#include "compiler/ir/ops/tabular/lookup.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"
#include "kernels/cpu/text/characters.h"
#include "runtime/system/error.h"
#include "runtime/text/regex.h"

namespace rlx::compiler {
namespace {

using fb::Splitting;
using fb::TextFunction;

/// Where the module is missing, that is for a run to report.
void checkPattern(std::string_view pattern) {
  try {
    const runtime::Regex regex(pattern);
  } catch (const runtime::Error& error) {
    if (error.status() != RLX_UNAVAILABLE) fail("{}", error.what());
  }
}

Value importStringConcat(const OnnxNode& node, Builder& b) {
  return mapText(b, TextFunction::Concat, {node.input(0), node.input(1)});
}

Value importRegexFullMatch(const OnnxNode& node, Builder& b) {
  const std::string pattern = node.word("pattern");
  checkPattern(pattern);
  return mapText(b, TextFunction::FullMatch, {node.input(0)}, pattern);
}

Values importStringSplit(const OnnxNode& node, Builder& b) {
  SplitText op{.splitting = Splitting::Whitespace, .maxSplits = node.integer("maxsplit", -1)};
  if (const std::string delimiter = node.word("delimiter", ""); !delimiter.empty()) {
    op.splitting = Splitting::Delimiter;
    op.patterns = {delimiter};
  }
  const auto [strings, counts] = splitText(b, node.input(0), op, "");
  return {strings, counts};
}

Tensor inLowerCase(std::vector<std::string> words) {
  for (std::string& word : words) {
    std::string lower(cpu::mostBytesInOtherCase(word.size()), '\0');
    const std::optional<size_t> size = cpu::changeCase(word, cpu::LetterCase::Lower, lower.data());
    if (!size) fail("one of its stop words is not UTF-8");
    word = lower.substr(0, *size);
  }
  return stringVector(words);
}

Value importStringNormalizer(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  TypeRule::requireElement(x, ElementType::String);
  if (x.rank() != 1 && x.rank() != 2) fail("the input is {}, but must be one row", x.type().text());
  Value words = x.rank() == 2 ? squeeze(b, x, 0) : x;
  const auto change = node.choice<std::optional<TextFunction>>(
      "case_change_action",
      {{"NONE", std::nullopt}, {"LOWER", TextFunction::Lower}, {"UPPER", TextFunction::Upper}});
  const std::vector<std::string> stopWords = node.words("stopwords");
  const bool ignoresCase = !stopWords.empty() && !node.flag("is_case_sensitive");
  const std::string locale = node.word("locale", "");
  if ((change || ignoresCase) && (locale.starts_with("tr") || locale.starts_with("az"))) {
    fail("the locale \"{}\" has rules of its own for the letter I, which are not supported",
         locale);
  }
  if (!stopWords.empty()) {
    const Term place(
        b, ignoresCase ? lookUp(b, mapText(b, TextFunction::Lower, {words}), inLowerCase(stopWords))
                       : lookUp(b, words, stringVector(stopWords)));
    words = gather(b, words, squeeze(b, nonZero(b, place < 0), 0), 0);
    // Where all are dropped, one empty string remains.
    words = withExtent(b, words, 0, maxOf(words.dim(0), 1));
  }
  return withRank(b, change ? mapText(b, *change, {words}) : words, x.rank());
}

SplitText splittingOfTokenizer(const OnnxNode& node) {
  SplitText op{.splitting = Splitting::Separators,
               .patterns = node.words("separators"),
               .minCharacters = node.integer("mincharnum")};
  if (op.minCharacters < 1) fail("its mincharnum is {}, but must be positive", op.minCharacters);
  const bool hasSeparators = !op.patterns.empty();
  if (!hasSeparators) {
    op.splitting = Splitting::Matches;
    op.patterns = {node.word("tokenexp", "")};
    if (op.patterns.front().empty()) fail("it has neither separators nor a tokenexp");
  }
  if (op.patterns == std::vector<std::string>{hasSeparators ? "" : "."}) {
    if (op.minCharacters > 1)
      fail("its tokens are single characters, but mincharnum asks for more");
    return {Splitting::Characters};
  }
  std::ranges::for_each(op.patterns, checkPattern);
  return op;
}

Value importTokenizer(const OnnxNode& node, Builder& b) {
  const std::string filler = node.word("pad_value");
  const auto [tokens, counts] = splitText(b, node.input(0), splittingOfTokenizer(node), filler);
  if (node.integer("mark") == 0) return tokens;
  const int last = tokens.rank() - 1;
  const Dim width = tokens.dim(last);
  Shape one(tokens.rank(), 0);
  const Shape none = one;
  one[last] = 1;
  const Value ended =
      where(b, equal(b, iota(b, width + 1), unsqueeze(b, counts, last)), stringScalar(b, "\x03"),
            pad(b, tokens, stringScalar(b, filler), none, one));
  // Where there is no token at all, there are no marks either.
  return sliceAxis(b, pad(b, ended, stringScalar(b, "\x02"), one, none), last, 0,
                   select(isEqual(width, 0), 0, width + 2));
}

}  // namespace

OperatorTable textOperators() {
  return {
      {kOnnxDomain, "RegexFullMatch", importRegexFullMatch},
      {kOnnxDomain, "StringConcat", importStringConcat},
      {kOnnxDomain, "StringNormalizer", importStringNormalizer},
      {kOnnxDomain, "StringSplit", importStringSplit},
      {kMicrosoftDomain, "Tokenizer", importTokenizer},
  };
}

}  // namespace rlx::compiler
