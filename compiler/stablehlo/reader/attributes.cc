#include "compiler/stablehlo/reader/attributes.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler::stablehlo {
namespace {

using Kind = Attribute::Kind;

constexpr size_t kMaxAliasBytes = 4096;

Attribute holding(Kind kind, Attributes entries) {
  return {.kind = kind, .entries = std::make_shared<Attributes>(std::move(entries))};
}

/// One of the three lists of a convolution's layout.
struct LayoutPart {
  std::string_view tensor;
  std::string_view letters;
  std::string_view roles[2];
};

void readLayoutPart(Lexer& lexer, const LayoutPart& part, Attributes& attributes) {
  Extents spatial;
  int64_t axis = 0;
  lexer.list("[", "]", [&] {
    if (lexer.atNumber()) {
      const int64_t number = lexer.integer();
      if (number < 0 || number >= kMaxRank) lexer.fail("a spatial axis is out of range");
      if (number >= std::ssize(spatial)) spatial.resize(number + 1, -1);
      spatial[number] = axis;
    } else {
      const size_t role = part.letters.find(lexer.peek());
      if (role == std::string_view::npos) {
        lexer.failExpecting(text("a number, {} or {}", part.letters[0], part.letters[1]));
      }
      lexer.expectWord(part.letters.substr(role, 1));
      attributes.push_back(
          {text("{}_{}_dimension", part.tensor, part.roles[role]), integerAttribute(axis)});
    }
    ++axis;
  });
  attributes.push_back({text("{}_spatial_dimensions", part.tensor), listAttribute(spatial)});
}

}  // namespace

Attribute AttributeReader::untyped() {
  const size_t start = lexer_.offset();
  Attribute attribute = content();
  if (attribute.source.empty()) attribute.source = lexer_.textFrom(start);
  return attribute;
}

Attribute AttributeReader::typed() {
  Attribute attribute = untyped();
  if (lexer_.accept(":")) skipType();
  return attribute;
}

void AttributeReader::skipType() {
  if (lexer_.peek() == '(') return lexer_.skipGroup();
  lexer_.peek() == '!' ? lexer_.name('!') : lexer_.word();
  if (lexer_.touches('<')) lexer_.skipGroup();
}

Attribute AttributeReader::content() {
  Attributes entries;
  switch (lexer_.peek()) {
    case '"': return wordAttribute(lexer_.string());
    case '@': return wordAttribute(lexer_.symbol());
    case '#': return ofDialect();
    case '[':
      lexer_.list("[", "]", [&] { entries.push_back({{}, typed()}); });
      return holding(Kind::List, std::move(entries));
    case '{': dictionary(entries); return holding(Kind::Dictionary, std::move(entries));
    case '<': lexer_.skipGroup(); return {};
    case '!':
    case '(':
      skipType();
      if (lexer_.accept("->")) skipType();
      return {};
    default: break;
  }
  if (lexer_.atNumber()) return number();
  if (!lexer_.atWord()) lexer_.failExpecting("an attribute");
  return keyword();
}

Attribute AttributeReader::number() {
  const std::string_view digits = lexer_.number();
  const char* end = digits.data() + digits.size();
  int64_t value = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return result.ec == std::errc() && result.ptr == end ? integerAttribute(value) : Attribute();
}

Attribute AttributeReader::keyword() {
  const std::string_view word = lexer_.word();
  if (word == "true" || word == "false") return integerAttribute(word == "true" ? 1 : 0);
  if (word == "dense") return {.kind = Kind::Dense, .dense = constants_.dense()};
  if (word == "dense_resource") return {.kind = Kind::Dense, .dense = constants_.resource()};
  if (word == "array") {
    Attributes entries;
    lexer_.expect("<");
    lexer_.word();
    if (!lexer_.accept(">")) lexer_.list(":", ">", [&] { entries.push_back({{}, untyped()}); });
    return holding(Kind::List, std::move(entries));
  }
  if (!lexer_.touches('<') && !lexer_.touches('(')) return wordAttribute(std::string(word));
  lexer_.skipGroup();
  return {};
}

Attribute AttributeReader::ofDialect() {
  const std::string_view name = lexer_.name('#');
  if (!lexer_.touches('<')) {
    // Aliases of aliases could nest without limit, and no operation's attribute is written so.
    const auto found = aliases_.find(name);
    if (found == aliases_.end() || isInAlias_) return {};
    // Each use of a list or a dictionary takes time for all of it.
    if (!found->second.dense && found->second.source.size() > kMaxAliasBytes) {
      lexer_.fail(text("the alias {} stands for over {} bytes", name, kMaxAliasBytes));
    }
    return found->second;
  }
  if (name == "#stablehlo" || name == "#chlo") {  // As #stablehlo<comparison_direction LT>.
    const size_t start = lexer_.offset();
    lexer_.expect("<");
    lexer_.word();
    const std::string_view value = lexer_.atWord() ? lexer_.word() : "";
    if (lexer_.accept(">")) return wordAttribute(std::string(value));
    lexer_.seek(start);
  }
  Attributes entries;
  if (name == "#stablehlo.conv") {
    lexer_.expect("<");
    if (lexer_.acceptWord("raw")) {
      lexer_.list("", ">", [&] { entries.push_back(entry()); });
    } else {
      convolutionLayout(entries);
      lexer_.expect(">");
    }
  } else if (name == "#stablehlo.gather" || name == "#stablehlo.scatter" ||
             name == "#stablehlo.dot") {
    lexer_.list("<", ">", [&] { entries.push_back(entry()); });
  } else {
    lexer_.skipGroup();
    return {};
  }
  return holding(Kind::Dictionary, std::move(entries));
}

NamedAttribute AttributeReader::entry() {
  std::string name = lexer_.peek() == '"' ? lexer_.string() : std::string(lexer_.word());
  return {std::move(name), lexer_.accept("=") ? typed() : integerAttribute(1)};
}

void AttributeReader::dictionary(Attributes& attributes) {
  lexer_.list("{", "}", [&] { attributes.push_back(entry()); });
}

void AttributeReader::convolutionLayout(Attributes& attributes) {
  readLayoutPart(lexer_, {"input", "bf", {"batch", "feature"}}, attributes);
  lexer_.expect("x");
  readLayoutPart(lexer_, {"kernel", "io", {"input_feature", "output_feature"}}, attributes);
  lexer_.expect("->");
  readLayoutPart(lexer_, {"output", "bf", {"batch", "feature"}}, attributes);
}

std::string_view AttributeReader::location() {
  const size_t start = lexer_.offset();
  if (!lexer_.acceptWord("loc")) return {};
  lexer_.skipGroup();
  return lexer_.textFrom(start);
}

void AttributeReader::defineAlias() {
  const std::string_view name = lexer_.name('#');
  lexer_.expect("=");
  isInAlias_ = true;
  aliases_[name] = typed();
  isInAlias_ = false;
}

std::string AttributeReader::nameAt(std::string_view location) const {
  constexpr int kMaxAliases = 8;
  for (int step = 0; step < kMaxAliases && location.size() <= kMaxAliasBytes; ++step) {
    Lexer inside(location);
    if (!inside.acceptWord("loc") || !inside.accept("(")) break;
    if (inside.peek() == '"') {
      std::string name = inside.string();
      return inside.peek() == ':' ? "" : name;  // A file's name comes with a line.
    }
    const auto found = inside.peek() == '#' ? aliases_.find(inside.name('#')) : aliases_.end();
    if (found == aliases_.end()) break;
    location = found->second.source;
  }
  return {};
}

}  // namespace rlx::compiler::stablehlo
