// Operators that pass on a value of any kind: Identity, and those of optionals.
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/onnx/graph/node_call.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Items importIdentity(const OnnxNode& node, Builder& /*b*/) {
  if (node.inputCount() == 0) fail("its input is missing");
  return {node.call().item(0)};
}

Items importOptional(const OnnxNode& node, Builder& /*b*/) {
  if (!node.has("type") && node.inputCount() == 0) fail("it has neither an input nor a type");
  return {node.call().item(0)};
}

Value importOptionalHasElement(const OnnxNode& node, Builder& b) {
  const Item& item = node.call().item(0);
  return item.isPresent ? item.isPresent : scalar(b, item.isAbsent() ? 0 : 1, ElementType::Bool);
}

Items importOptionalGetElement(const OnnxNode& node, Builder& b) {
  Item item = node.call().item(0);
  if (item.isAbsent()) fail("the optional is empty");
  if (item.isPresent) b.require(readDims(b, item.isPresent).front(), "the optional is empty");
  item.isPresent = Value();
  return {item};
}

}  // namespace

OperatorTable optionalOperators() {
  return {
      {kOnnxDomain, "Identity", importIdentity},
      {kOnnxDomain, "Optional", importOptional},
      {kOnnxDomain, "OptionalGetElement", importOptionalGetElement},
      {kOnnxDomain, "OptionalHasElement", importOptionalHasElement},
  };
}

}  // namespace rlx::compiler
