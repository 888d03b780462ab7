// The operations that can be imported. Each file of operations/ gives one table.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/stablehlo/call.h"

namespace rlx::compiler::stablehlo {

struct OperationEntry {
  using ToOne = Array (*)(const Call& call, Builder& b);
  using ToMany = Arrays (*)(const Call& call, Builder& b);

  OperationEntry(std::string_view name, ToOne import) : name(name), toOne(import) {}
  OperationEntry(std::string_view name, ToMany import) : name(name), toMany(import) {}

  /// As "stablehlo.add", or "@Sharding" for the target of a custom call.
  std::string_view name;
  ToOne toOne = nullptr;
  ToMany toMany = nullptr;

  Arrays import(const Call& call, Builder& b) const {
    return toOne != nullptr ? Arrays{toOne(call, b)} : toMany(call, b);
  }
};

using OperationTable = std::vector<OperationEntry>;

OperationTable bitOperations();
OperationTable controlOperations();
OperationTable convolutionOperations();
OperationTable elementwiseOperations();
OperationTable fourierOperations();
OperationTable hostOperations();
OperationTable indexingOperations();
OperationTable lapackOperations();
OperationTable normalizationOperations();
OperationTable orderingOperations();
OperationTable productOperations();
OperationTable randomOperations();
OperationTable reductionOperations();
OperationTable shapeOperations();
OperationTable specialOperations();

/// Null if there is none.
const OperationEntry* findOperation(std::string_view name);

/// The operation's name, or "@" and its target for a custom call.
std::string registeredName(const Operation& operation);

}  // namespace rlx::compiler::stablehlo
