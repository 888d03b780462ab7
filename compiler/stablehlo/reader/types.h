#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "compiler/stablehlo/reader/lexer.h"

namespace rlx::compiler::stablehlo {

/// The type of one value of the text: a tensor, a token or a tuple.
struct ValueType {
  std::vector<TensorType> tensors;
  std::vector<size_t> memberSizes;  ///< Of a tuple: how many tensors each member has.
};

using ValueTypes = std::vector<ValueType>;

/// What follows an operation's colon.
struct OperationType {
  ValueTypes operands;
  ValueTypes results;
};

class TypeReader {
 public:
  explicit TypeReader(Lexer& lexer) : lexer_(lexer) {}

  ValueType valueType();
  TensorType tensorType();
  /// Takes `(a, b) -> c` and the short forms `a, b -> c`, `a, c` and `c`.
  OperationType operationType(size_t resultCount);
  /// `!name = tensor<...>`
  void defineAlias();

 private:
  ValueTypes bracketed();
  ElementType elementType();

  Lexer& lexer_;
  std::map<std::string_view, TensorType> aliases_;
};

}  // namespace rlx::compiler::stablehlo
