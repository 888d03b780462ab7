#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "compiler/stablehlo/reader/module.h"

namespace rlx::compiler::stablehlo {

/// A place in MLIR's text. What a token is depends on the grammar (`4x4xf32`), so the parser says
/// what it expects next. Every function first passes over spaces and comments.
class Lexer {
 public:
  /// Counts one level of nesting while it lives, and fails past the limit.
  class Nesting {
   public:
    explicit Nesting(Lexer& lexer);
    ~Nesting() { --lexer_.depth_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    Lexer& lexer_;
  };

  explicit Lexer(std::string_view text) : text_(text) {}

  /// The next character, or 0 at the end.
  char peek();
  bool atEnd() { return offset() == text_.size(); }
  bool atWord();
  bool atNumber();
  /// Whether that character comes next, with no space before it.
  bool touches(char letter) const { return next_ < text_.size() && text_[next_] == letter; }

  bool accept(std::string_view punctuation);
  void expect(std::string_view punctuation);
  bool acceptWord(std::string_view word);
  void expectWord(std::string_view word);

  /// As `stablehlo.add`.
  std::string_view word();
  /// As `%arg0` or `#loc3`, with its sigil.
  std::string_view name(char sigil);
  /// What follows `@`.
  std::string symbol();
  /// With its sign. It is not checked.
  std::string_view number();
  /// In decimal, and within int64.
  int64_t integer();
  /// What lies between the quotes.
  std::string_view rawString();
  std::string string();

  /// Calls `item` for each of the items between the brackets, which commas separate.
  void list(std::string_view open, std::string_view close, const std::function<void()>& item);
  /// From an opening bracket of any kind past its partner.
  void skipGroup();
  /// To the end of a line that lies outside all brackets, or to a closing bracket.
  void skipStatement();

  size_t offset();
  void seek(size_t offset) { next_ = offset; }
  size_t offsetOf(std::string_view part) const { return part.data() - text_.data(); }
  std::string_view textFrom(size_t start) const { return text_.substr(start, next_ - start); }
  /// It takes time only for the text since the last call.
  Position position();

  /// Errors name this operation from now on. Returns the previous one.
  std::string enter(std::string operation);
  const std::string& operation() const { return operation_; }
  [[noreturn]] void fail(std::string_view message);
  [[noreturn]] void failExpecting(std::string_view wanted);

 private:
  std::string_view takeWhile(bool (*belongs)(char));
  /// Passes one string, comment, arrow or character, and returns how it changes the depth.
  int skipPiece();

  std::string_view text_;
  size_t next_ = 0;
  int depth_ = 0;
  std::string operation_;
  size_t counted_ = 0;  ///< The lines before this offset are counted in `line_`.
  size_t lineStart_ = 0;
  int64_t line_ = 1;
};

/// -1 for a character that is no hexadecimal digit.
int hexDigit(char letter);

}  // namespace rlx::compiler::stablehlo
