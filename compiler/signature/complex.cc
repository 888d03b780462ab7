#include "compiler/signature/complex.h"

#include <memory>

#include "compiler/error.h"
#include "kernels/complex_types.h"

namespace rlx::compiler {
namespace {

constexpr std::string_view kInputKey = "ai.rlx.complex_input";
constexpr std::string_view kOutputKey = "ai.rlx.complex_output";

Type asComplexType(const std::string& name, const Type& stored) {
  if (!isPartOfComplex(stored.element) || stored.rank() == 0 || stored.shape.back() != 2) {
    fail("\"{}\" is marked as complex, but is {}", name, stored.text());
  }
  return {complexTypeOf(stored.element), Shape(stored.shape.begin(), stored.shape.end() - 1)};
}

}  // namespace

void markComplexInput(ModelInfo& info, const std::string& name) {
  info.metadata.emplace_back(kInputKey, name);
}

void markComplexOutput(ModelInfo& info, const std::string& name) {
  info.metadata.emplace_back(kOutputKey, name);
}

VisibleTypes::VisibleTypes(const ModelInfo& info) {
  for (const auto& [key, value] : info.metadata) {
    if (key == kInputKey) {
      complexInputs_.insert(value);
    } else if (key == kOutputKey) {
      complexOutputs_.insert(value);
    } else {
      metadata_.emplace_back(key, value);
    }
  }
}

Type VisibleTypes::ofInput(const std::string& name, const Type& stored) const {
  return complexInputs_.contains(name) ? asComplexType(name, stored) : stored;
}

Type VisibleTypes::ofOutput(const std::string& name, const Type& stored) const {
  return complexOutputs_.contains(name) ? asComplexType(name, stored) : stored;
}

Tensor asParts(const Tensor& tensor) {
  if (!isComplex(tensor.type())) return tensor;
  const auto owner = std::make_shared<Tensor>(tensor.dense());
  Extents shape = tensor.shape();
  shape.push_back(2);
  return {partTypeOf(tensor.type()), shape, owner, owner->data()};
}

}  // namespace rlx::compiler
