// The ai.rlx operators that call the application.
#include "compiler/ir/ops/host.h"

#include <limits>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

constexpr int64_t kDefaultCapacity = 4;

ElementType elementNumbered(int64_t number) {
  const auto element = static_cast<ElementType>(number);
  if (number < 0 || number > std::numeric_limits<uint8_t>::max() || !isValid(element)) {
    fail("{} is not the number of a numeric element type", number);
  }
  return element;
}

Values importCustomCall(const OnnxNode& node, Builder& b) {
  CustomCall op{node.word("name"), node.word("config", "")};
  Values inputs = node.inputCount() > 0 ? node.inputs() : Values();
  const size_t count = node.outputCount();
  const std::vector<int64_t> types = node.integers("types");
  if (!types.empty() && types.size() != count)
    fail("it has {} types for {} outputs", types.size(), count);
  const bool givesShapes = node.flag("shape_inputs");
  if (givesShapes && inputs.size() < count)
    fail("it has fewer inputs than outputs to give shapes to");
  const size_t firstShape = inputs.size() - (givesShapes ? count : 0);
  if (firstShape == 0 && count > 0 && (types.empty() || !givesShapes)) {
    fail("it has no input for its outputs to resemble\n  set both `types` and `shape_inputs`");
  }
  for (size_t index = 0; index < count; ++index) {
    op.results.push_back(
        {types.empty() ? inputs.front().element() : elementNumbered(types[index]),
         givesShapes ? readDims(b, inputs[firstShape + index]) : inputs.front().shape()});
  }
  inputs.resize(firstShape);
  return b.addNode(op, inputs);
}

Values importHook(const OnnxNode& node, Builder& b) {
  return {node.input(0), b.add(Hook{node.word("name")}, {node.input(0)})};
}

Values importInfeed(const OnnxNode& node, Builder& b) {
  return b.addNode(Infeed{node.word("name"), node.integer("capacity", kDefaultCapacity),
                          node.elementType("dtype", ElementType::Float32), node.integers("shape")},
                   {});
}

Values importOutfeed(const OnnxNode& node, Builder& b) {
  b.addNode(Outfeed{node.word("name"), node.integer("capacity", kDefaultCapacity)},
            {node.input(0)});
  return {node.input(0)};
}

}  // namespace

OperatorTable hostOperators() {
  return {
      {kRlxDomain, "CustomCall", importCustomCall},
      {kRlxDomain, "Hook", importHook},
      {kRlxDomain, "Infeed", importInfeed},
      {kRlxDomain, "Outfeed", importOutfeed},
  };
}

}  // namespace rlx::compiler
