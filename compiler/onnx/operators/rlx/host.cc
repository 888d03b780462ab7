// The ai.rlx operators that run the application's code.
#include "compiler/onnx/operators/rlx/host.h"

#include <limits>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/host.h"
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
  Values inputs = node.inputCount() > 0 ? node.inputs() : Values();
  const Values shapes = takeShapeInputs(node, inputs, node.outputCount());
  const Value like = inputs.empty() ? Value() : inputs.front();
  const CustomCall op{node.word("name"), node.word("config", ""),
                      resultTypes(node, b, node.outputCount(), like, shapes)};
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

Values takeShapeInputs(const OnnxNode& node, Values& inputs, size_t count) {
  if (!node.flag("shape_inputs")) return {};
  if (inputs.size() < count) fail("it has fewer inputs than outputs to give shapes to");
  Values shapes(inputs.end() - static_cast<ptrdiff_t>(count), inputs.end());
  inputs.resize(inputs.size() - count);
  return shapes;
}

Types resultTypes(const OnnxNode& node, Builder& b, size_t count, Value like,
                  const Values& shapes) {
  const std::vector<int64_t> types = node.integers("types");
  if (!types.empty() && types.size() != count)
    fail("it has {} types for {} outputs", types.size(), count);
  if (!like && count > 0 && (types.empty() || shapes.empty())) {
    fail("it has no input for its outputs to resemble\n  set both `types` and `shape_inputs`");
  }
  Types results;
  for (size_t index = 0; index < count; ++index) {
    results.push_back({types.empty() ? like.element() : elementNumbered(types[index]),
                       shapes.empty() ? like.shape() : readDims(b, shapes[index])});
  }
  return results;
}

OperatorTable hostOperators() {
  return {
      {kRlxDomain, "CustomCall", importCustomCall}, {kRlxDomain, "Hook", importHook},
      {kRlxDomain, "Infeed", importInfeed},         {kRlxDomain, "Launch", importLaunch},
      {kRlxDomain, "Outfeed", importOutfeed},
  };
}

}  // namespace rlx::compiler
