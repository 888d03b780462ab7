#include "compiler/stablehlo/reader/types.h"

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/dims/dim.h"

namespace rlx::compiler::stablehlo {
namespace {

using enum ElementType;

constexpr std::pair<std::string_view, ElementType> kElementTypes[] = {
    {"f32", Float32},
    {"i32", Int32},
    {"i1", Bool},
    {"f64", Float64},
    {"f16", Float16},
    {"bf16", Bfloat16},
    {"i2", Int2},
    {"i4", Int4},
    {"i8", Int8},
    {"i16", Int16},
    {"i64", Int64},
    {"index", Int64},
    {"ui2", Uint2},
    {"ui4", Uint4},
    {"ui8", Uint8},
    {"ui16", Uint16},
    {"ui32", Uint32},
    {"ui64", Uint64},
    {"f4E2M1FN", Float4E2m1},
    {"f8E4M3FN", Float8E4m3fn},
    {"f8E4M3FNUZ", Float8E4m3fnuz},
    {"f8E5M2", Float8E5m2},
    {"f8E5M2FNUZ", Float8E5m2fnuz},
    {"f8E8M0FNU", Float8E8m0},
};

}  // namespace

ElementType TypeReader::elementType() {
  if (lexer_.peek() == '!') {
    lexer_.fail("quantized and other element types of a dialect are not supported");
  }
  const size_t start = lexer_.offset();
  std::string_view word = lexer_.word();
  if (word.starts_with("si")) word.remove_prefix(1);
  for (const auto& [name, element] : kElementTypes) {
    if (name == word) return element;
  }
  lexer_.seek(start);
  lexer_.fail(text("the element type {} is not supported", word));
}

TensorType TypeReader::tensorType() {
  if (lexer_.peek() == '!') {
    const std::string_view name = lexer_.name('!');
    const auto found = aliases_.find(name);
    if (found == aliases_.end()) lexer_.fail(text("the type {} is not supported", name));
    return found->second;
  }
  if (!lexer_.acceptWord("tensor")) lexer_.failExpecting("a tensor's type");
  lexer_.expect("<");
  if (lexer_.peek() == '*') lexer_.fail("a tensor of unknown rank is not supported");
  TensorType type;
  Extents known;
  while (lexer_.atNumber() || lexer_.peek() == '?') {
    if (type.rank() == kMaxRank) lexer_.fail(text("a rank is over the limit of {}", kMaxRank));
    if (lexer_.accept("?")) {
      type.shape.push_back(TensorType::kDynamic);
    } else {
      const int64_t extent = type.shape.emplace_back(lexer_.integer());
      if (extent < 0 || extent > kMaxExtent) lexer_.fail("an extent is outside [0, 2^40]");
      known.push_back(std::max<int64_t>(extent, 1));
    }
    lexer_.expect("x");
  }
  try {
    elementCount(known);
  } catch (const CompileError& error) {
    lexer_.fail(error.what());
  }
  type.isComplex = lexer_.acceptWord("complex");
  if (type.isComplex) lexer_.expect("<");
  type.element = elementType();
  if (type.isComplex) {
    if (type.element != Float32 && type.element != Float64) {
      lexer_.fail("the parts of a complex number must be f32 or f64");
    }
    lexer_.expect(">");
  }
  if (lexer_.accept(",")) {  // An encoding, such as the bounds of its dynamic extents.
    lexer_.name('#');
    if (lexer_.touches('<')) lexer_.skipGroup();
  }
  lexer_.expect(">");
  return type;
}

ValueType TypeReader::valueType() {
  if (lexer_.acceptWord("!stablehlo.token")) return {};
  if (!lexer_.acceptWord("tuple")) return {{tensorType()}};
  ValueType tuple;
  lexer_.list("<", ">", [&] {
    const ValueType member = valueType();
    tuple.tensors.insert(tuple.tensors.end(), member.tensors.begin(), member.tensors.end());
    tuple.memberSizes.push_back(member.tensors.size());
  });
  return tuple;
}

ValueTypes TypeReader::bracketed() {
  ValueTypes types;
  lexer_.list("(", ")", [&] { types.push_back(valueType()); });
  return types;
}

OperationType TypeReader::operationType(size_t resultCount) {
  OperationType type;
  if (lexer_.peek() == '(') {
    type.operands = bracketed();
  } else {
    do {
      type.operands.push_back(valueType());
    } while (lexer_.accept(","));
  }
  if (lexer_.accept("->")) {
    type.results = lexer_.peek() == '(' ? bracketed() : ValueTypes{valueType()};
  } else if (resultCount <= type.operands.size()) {
    type.results.assign(type.operands.end() - static_cast<ptrdiff_t>(resultCount),
                        type.operands.end());
  }
  return type;
}

void TypeReader::defineAlias() {
  const std::string_view name = lexer_.name('!');
  lexer_.expect("=");
  aliases_[name] = tensorType();
}

}  // namespace rlx::compiler::stablehlo
