#include "compiler/stablehlo/reader/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler::stablehlo {
namespace {

constexpr int kMaxNesting = 128;

bool isDigit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool startsWord(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}

bool continuesWord(char letter) {
  return startsWord(letter) || isDigit(letter) || letter == '.' || letter == '$';
}

bool continuesName(char letter) {
  return continuesWord(letter) || letter == '-';
}

bool isSpace(char letter) {
  return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
}

bool opens(char letter) {
  return letter == '(' || letter == '[' || letter == '{' || letter == '<';
}

bool closes(char letter) {
  return letter == ')' || letter == ']' || letter == '}' || letter == '>';
}

}  // namespace

int hexDigit(char letter) {
  if (isDigit(letter)) return letter - '0';
  const int lower = letter | ' ';
  return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

Lexer::Nesting::Nesting(Lexer& lexer) : lexer_(lexer) {
  if (lexer.depth_ == kMaxNesting) lexer.fail(text("the text nests over {} deep", kMaxNesting));
  ++lexer.depth_;
}

size_t Lexer::offset() {
  while (next_ < text_.size()) {
    if (isSpace(text_[next_])) {
      ++next_;
    } else if (text_[next_] == '/' && text_.substr(next_).starts_with("//")) {
      next_ = std::min(text_.find('\n', next_), text_.size());
    } else {
      break;
    }
  }
  return next_;
}

char Lexer::peek() {
  return atEnd() ? '\0' : text_[next_];
}

bool Lexer::atWord() {
  return startsWord(peek());
}

bool Lexer::atNumber() {
  return isDigit(peek()) || peek() == '-';
}

bool Lexer::accept(std::string_view punctuation) {
  if (!text_.substr(offset()).starts_with(punctuation)) return false;
  next_ += punctuation.size();
  return true;
}

void Lexer::expect(std::string_view punctuation) {
  if (!accept(punctuation)) failExpecting(text("\"{}\"", punctuation));
}

bool Lexer::acceptWord(std::string_view word) {
  const size_t end = offset() + word.size();
  return (end >= text_.size() || !continuesWord(text_[end])) && accept(word);
}

void Lexer::expectWord(std::string_view word) {
  if (!acceptWord(word)) failExpecting(text("\"{}\"", word));
}

std::string_view Lexer::takeWhile(bool (*belongs)(char)) {
  const size_t start = next_;
  while (next_ < text_.size() && belongs(text_[next_])) ++next_;
  return textFrom(start);
}

std::string_view Lexer::word() {
  if (!atWord()) failExpecting("a name");
  return takeWhile(continuesWord);
}

std::string_view Lexer::name(char sigil) {
  const size_t start = offset();
  if (peek() != sigil) failExpecting(text("a name that starts with \"{}\"", sigil));
  ++next_;
  if (takeWhile(continuesName).empty()) failExpecting("a name");
  return textFrom(start);
}

std::string Lexer::symbol() {
  if (!text_.substr(offset()).starts_with("@\"")) return std::string(name('@').substr(1));
  ++next_;
  return string();
}

std::string_view Lexer::number() {
  const size_t start = offset();
  if (touches('-')) ++next_;
  if (next_ == text_.size() || !isDigit(text_[next_])) failExpecting("a number");
  const std::string_view digits = takeWhile(continuesWord);
  if ((digits.back() | ' ') == 'e' && (touches('+') || touches('-'))) {
    ++next_;
    takeWhile(isDigit);
  }
  return textFrom(start);
}

int64_t Lexer::integer() {
  int64_t value = 0;
  const char* start = text_.data() + offset();
  const auto [end, error] = std::from_chars(start, text_.data() + text_.size(), value);
  if (error != std::errc()) failExpecting("an integer of at most 64 bits");
  next_ += end - start;
  return value;
}

std::string_view Lexer::rawString() {
  expect("\"");
  const size_t start = next_;
  while (next_ < text_.size() && text_[next_] != '"' && text_[next_] != '\n') {
    next_ = std::min(next_ + (text_[next_] == '\\' ? 2 : 1), text_.size());
  }
  const std::string_view raw = textFrom(start);
  if (!touches('"')) failExpecting("the end of a string");
  ++next_;
  return raw;
}

std::string Lexer::string() {
  const std::string_view raw = rawString();
  std::string plain;
  for (size_t index = 0; index < raw.size(); ++index) {
    if (raw[index] != '\\') {
      plain += raw[index];
      continue;
    }
    const char first = raw[++index];
    if (hexDigit(first) >= 0 && index + 1 < raw.size() && hexDigit(raw[index + 1]) >= 0) {
      plain += static_cast<char>(hexDigit(first) * 16 + hexDigit(raw[++index]));
    } else if (first == 'n' || first == 't') {
      plain += first == 'n' ? '\n' : '\t';
    } else if (first == '"' || first == '\\') {
      plain += first;
    } else {
      fail("the string before this has an unknown escape");
    }
  }
  return plain;
}

void Lexer::list(std::string_view open, std::string_view close, const std::function<void()>& item) {
  const Nesting nesting(*this);
  expect(open);
  if (accept(close)) return;
  do {
    item();
  } while (accept(","));
  expect(close);
}

int Lexer::skipPiece() {
  if (atEnd()) failExpecting("a closing bracket");
  const char letter = text_[next_];
  if (letter == '"') {
    rawString();
  } else if (letter != '-' || !accept("->")) {
    ++next_;
  }
  return static_cast<int>(opens(letter)) - static_cast<int>(closes(letter));
}

void Lexer::skipGroup() {
  if (!opens(peek())) failExpecting("an opening bracket");
  int64_t depth = 0;
  do {
    depth += skipPiece();
  } while (depth > 0);
}

void Lexer::skipStatement() {
  for (;;) {
    const size_t start = next_;
    if (atEnd() || closes(peek()) || textFrom(start).find('\n') != std::string_view::npos) return;
    opens(peek()) ? skipGroup() : static_cast<void>(skipPiece());
  }
}

Position Lexer::position() {
  if (offset() < counted_) {
    counted_ = lineStart_ = 0;
    line_ = 1;
  }
  const std::string_view before = text_.substr(0, next_);
  for (size_t end; (end = before.find('\n', counted_)) != std::string_view::npos; ++line_) {
    counted_ = lineStart_ = end + 1;
  }
  counted_ = next_;
  return {line_, static_cast<int64_t>(next_ - lineStart_) + 1};
}

std::string Lexer::enter(std::string operation) {
  return std::exchange(operation_, std::move(operation));
}

void Lexer::fail(std::string_view message) {
  compiler::fail("{}: {}{}{}", position().text(), operation_, operation_.empty() ? "" : ": ",
                 message);
}

void Lexer::failExpecting(std::string_view wanted) {
  constexpr size_t kShownBytes = 24;
  if (atEnd()) fail(text("the file is truncated: it ends where {} should come", wanted));
  const std::string_view found = text_.substr(next_, kShownBytes);
  fail(text("expected {}, not \"{}\"", wanted, found.substr(0, found.find_first_of("\r\n"))));
}

}  // namespace rlx::compiler::stablehlo
