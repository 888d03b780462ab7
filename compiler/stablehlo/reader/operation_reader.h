#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/stablehlo/reader/attributes.h"

namespace rlx::compiler::stablehlo {

/// Whether the usual syntax of that operation is known. Any other is passed over, and stays in the
/// module by its name and place alone, so that one message can list them all.
using KnownOperations = bool (*)(std::string_view name);

/// Reads the body of one function, and resolves the names of its values.
class OperationReader {
 public:
  struct Parameter {
    std::string_view name;
    ValueType type;
    Attributes attributes;
    std::string_view location;
  };
  using Parameters = std::vector<Parameter>;

  OperationReader(Lexer& lexer, TypeReader& types, AttributeReader& attributes,
                  KnownOperations isKnown, FunctionSpec& function)
      : lexer_(lexer),
        types_(types),
        attributes_(attributes),
        isKnown_(isKnown),
        function_(function) {}

  /// `(%a: type, ...)`
  Parameters parameters();
  /// `{...}`. If it starts with a label, that fills in `parameters`.
  Block block(Parameters& parameters);

  int64_t operationCount() const { return operationCount_; }

 private:
  /// `%name`, or `%name:count`.
  struct ResultGroup {
    std::string_view name;
    size_t count;
  };
  /// An operation while it is read.
  struct Draft {
    Operation operation;
    size_t resultCount = 0;
    OperationType type;
  };

  /// False once it has read the block's end.
  bool readStatement(Block& block);
  std::vector<ResultGroup> resultGroups();
  void use(Slots& operands);
  Slots newSlots(const ValueType& type);
  void define(std::string_view name, std::vector<Slots> values);
  /// The slots of each result. An operation on tuples or tokens only passes slots on.
  std::vector<Slots> finish(Draft draft, Block& block);
  void keepNames();

  void readGeneric(Draft& draft);

  // In usual_syntax.cc.
  void readUsual(Draft& draft);
  void readClauses(Operation& operation);
  void readClause(Operation& operation, std::string_view key);
  void readSliceRanges(Operation& operation);
  void readConstant(Draft& draft);
  void readManualComputation(Draft& draft);
  void readWhile(Draft& draft);
  void readReduce(Draft& draft);

  Lexer& lexer_;
  TypeReader& types_;
  AttributeReader& attributes_;
  KnownOperations isKnown_;
  FunctionSpec& function_;
  /// For each name, the slots of each of its values. One without values has a type that is unknown.
  std::unordered_map<std::string_view, std::vector<Slots>> values_;
  std::vector<std::string_view> names_;  ///< Those of `values_`, in order of definition.
  int64_t operationCount_ = 0;
  size_t operandCount_ = 0;
  size_t start_ = lexer_.offset();
  int blockDepth_ = 0;
};

}  // namespace rlx::compiler::stablehlo
