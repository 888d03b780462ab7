#include "compiler/stablehlo/dimension_names.h"

#include <string>
#include <unordered_map>
#include <utility>

#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

using Shapes = std::vector<std::vector<ShapeEntry>>;

class DimensionNamer {
 public:
  explicit DimensionNamer(const CallGraph& calls) : calls_(calls) {
    const FunctionSpec& entry = calls.entry();
    for (const Slot slot : entry.body.parameters) {
      parameters_[slot] = shapes_.size();
      std::vector<ShapeEntry>& shape = shapes_.emplace_back();
      for (const int64_t extent : entry.types[slot].shape) {
        shape.push_back(extent == TensorType::kDynamic ? ShapeEntry("") : ShapeEntry(extent));
      }
    }
  }

  Shapes name() {
    for (const Operation& operation : calls_.entry().body.operations) visit(operation);
    for (const auto& [first, second] : asserted_) {
      if (first->empty()) *first = *second;
      if (second->empty()) *second = *first;
    }
    return std::move(shapes_);
  }

 private:
  using Equality = std::pair<std::string*, std::string*>;

  /// The name of the dimension that an operand holds, or null.
  std::string* held(const Operation& operation, size_t operand) const {
    if (operand >= operation.operands.size()) return nullptr;
    const auto found = dimensions_.find(operation.operands[operand]);
    return found != dimensions_.end() ? found->second : nullptr;
  }

  void visit(const Operation& operation) {
    if (const FunctionSpec* callee = calls_.calleeOf(operation)) {
      for (size_t index = 0; index < callee->parameterLabels.size(); ++index) {
        std::string* name = held(operation, index);
        if (name != nullptr && name->empty()) *name = callee->parameterLabels[index].dimension;
      }
    }
    if (operation.operands.empty()) return;
    if (registeredName(operation) == "@shape_assertion") {
      const auto found = equalities_.find(operation.operands.front());
      if (found != equalities_.end()) asserted_.push_back(found->second);
    }
    if (operation.results.size() != 1) return;
    const Slot result = operation.results.front();
    const ElementType element = calls_.entry().types[result].element;
    if (operation.name == "stablehlo.get_dimension_size") {
      dimensions_[result] = dimensionRead(operation);
    } else if (operation.name == "stablehlo.convert") {
      if (isInteger(element) && elementSize(element) >= 4) dimensions_[result] = held(operation, 0);
    } else if (operation.name == "stablehlo.compare") {
      const Attribute* direction = findAttribute(operation.attributes, "comparison_direction");
      if (direction != nullptr && direction->word && *direction->word == "EQ" &&
          held(operation, 0) != nullptr && held(operation, 1) != nullptr) {
        equalities_[result] = {held(operation, 0), held(operation, 1)};
      }
    }
  }

  std::string* dimensionRead(const Operation& operation) {
    const auto parameter = parameters_.find(operation.operands.front());
    const Attribute* axis = findAttribute(operation.attributes, "dimension");
    if (parameter == parameters_.end() || axis == nullptr) return nullptr;
    std::vector<ShapeEntry>& shape = shapes_[parameter->second];
    if (axis->integer < 0 || axis->integer >= std::ssize(shape)) return nullptr;
    return std::get_if<std::string>(&shape[axis->integer]);
  }

  const CallGraph& calls_;
  Shapes shapes_;
  std::unordered_map<Slot, size_t> parameters_;
  std::unordered_map<Slot, std::string*> dimensions_;
  std::unordered_map<Slot, Equality> equalities_;
  std::vector<Equality> asserted_;
};

}  // namespace

Shapes declaredShapes(const CallGraph& calls) {
  return DimensionNamer(calls).name();
}

}  // namespace rlx::compiler::stablehlo
