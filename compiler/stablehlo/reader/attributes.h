#pragma once

#include <map>
#include <string_view>

#include "compiler/stablehlo/reader/constants.h"

namespace rlx::compiler::stablehlo {

/// Reads any attribute. Those that no operation needs are passed over, as Kind::Other.
class AttributeReader {
 public:
  AttributeReader(Lexer& lexer, TypeReader& types) : lexer_(lexer), constants_(lexer, types) {}

  /// Without the `: type` that a number may have elsewhere: in an operation's usual syntax that
  /// colon is the operation's.
  Attribute untyped();
  /// Appends the entries of `{...}`.
  void dictionary(Attributes& attributes);
  /// Appends the dimension numbers that `[b, 0, f]x[0, i, o]->[b, 0, f]` stands for.
  void convolutionLayout(Attributes& attributes);
  /// Passes over a `loc(...)`, if one comes. Returns its text for `nameAt`, or nothing.
  std::string_view location();
  /// `#name = ...`
  void defineAlias();
  /// The name that a location gives, if any. Its aliases may be defined anywhere, so call it last.
  std::string nameAt(std::string_view location) const;

  ConstantReader& constants() { return constants_; }

 private:
  Attribute typed();
  Attribute content();
  Attribute number();
  Attribute keyword();
  Attribute ofDialect();
  NamedAttribute entry();
  void skipType();

  Lexer& lexer_;
  ConstantReader constants_;
  std::map<std::string_view, Attribute> aliases_;
  bool isInAlias_ = false;
};

}  // namespace rlx::compiler::stablehlo
