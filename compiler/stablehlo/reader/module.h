// A StableHLO program as the reader leaves it. Names are resolved to slots, a tuple is its tensors
// in order, and a token is nothing, since effects run in program order anyway. Attributes have the
// names of the generic syntax, whichever syntax was read.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/tensor.h"

namespace rlx::compiler::stablehlo {

struct Position {
  int64_t line = 1;
  int64_t column = 1;

  std::string text() const;
};

struct TensorType {
  static constexpr int64_t kDynamic = -1;

  ElementType element = ElementType::Float32;  ///< Of a complex number: that of its parts.
  bool isComplex = false;
  Extents shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool isStatic() const;
  std::string text() const;
  bool operator==(const TensorType&) const = default;
};

/// A complex one has a last axis of 2.
struct DenseConstant {
  TensorType type;
  Tensor tensor;
};

struct NamedAttribute;

/// Copies share their contents.
struct Attribute {
  /// A bool is an Integer. A string, a symbol and an enumerator are Words.
  enum class Kind : uint8_t { Other, Integer, Word, List, Dictionary, Dense };

  Kind kind = Kind::Other;
  int64_t integer = 0;
  std::string_view source;  ///< As it is written.
  std::shared_ptr<const std::string> word;
  std::shared_ptr<const std::vector<NamedAttribute>> entries;  ///< Those of a list have no names.
  std::shared_ptr<DenseConstant> dense;

  /// Null unless this is a dictionary with such an entry.
  const Attribute* find(std::string_view name) const;
};

struct NamedAttribute {
  std::string name;
  Attribute value;
};

using Attributes = std::vector<NamedAttribute>;

Attribute integerAttribute(int64_t value);
Attribute wordAttribute(std::string word);
Attribute listAttribute(const Extents& values);
const Attribute* findAttribute(const Attributes& attributes, std::string_view name);

/// The number of a tensor within its function.
using Slot = uint32_t;
using Slots = std::vector<Slot>;

struct Block;

struct Operation {
  std::string name;
  Position position;
  Slots operands;
  Slots results;
  Attributes attributes;
  std::vector<Block> regions;
};

struct Block {
  Slots parameters;
  std::vector<Operation> operations;
  Slots results;
};

/// What is said of one tensor that a function takes or returns.
struct Label {
  std::string name;       ///< From its `loc` or `jax.result_info`.
  std::string dimension;  ///< From `jax.global_constant`.
};

struct FunctionSpec {
  std::string name;
  Position position;
  bool isPublic = true;
  Block body;
  std::vector<TensorType> types;  ///< Of each slot.
  std::vector<Label> parameterLabels;
  std::vector<Label> resultLabels;
  std::vector<TensorType> resultTypes;
  /// The tensors of the outermost block, by names such as "%7" and "%7#1". Only of public ones.
  std::map<std::string, Slot> namedSlots;
};

/// It refers to the text that it was read from.
struct Module {
  std::map<std::string, FunctionSpec, std::less<>> functions;
  int64_t operationCount = 0;
};

}  // namespace rlx::compiler::stablehlo
