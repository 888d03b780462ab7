#include "compiler/stablehlo/registry.h"

#include <string>
#include <unordered_map>

namespace rlx::compiler::stablehlo {

const OperationEntry* findOperation(std::string_view name) {
  static const auto kEntries = [] {
    std::unordered_map<std::string_view, OperationEntry> entries;
    for (const auto table : {
             bitOperations,
             controlOperations,
             convolutionOperations,
             elementwiseOperations,
             fourierOperations,
             hostOperations,
             indexingOperations,
             lapackOperations,
             normalizationOperations,
             orderingOperations,
             productOperations,
             randomOperations,
             reductionOperations,
             shapeOperations,
             specialOperations,
         }) {
      for (const OperationEntry& entry : table()) entries.emplace(entry.name, entry);
    }
    return entries;
  }();
  const auto found = kEntries.find(name);
  return found != kEntries.end() ? &found->second : nullptr;
}

std::string registeredName(const Operation& operation) {
  if (operation.name != "stablehlo.custom_call") return operation.name;
  const Attribute* target = findAttribute(operation.attributes, "call_target_name");
  return target != nullptr && target->word ? "@" + *target->word : operation.name;
}

}  // namespace rlx::compiler::stablehlo
