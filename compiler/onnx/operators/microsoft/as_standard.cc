#include "compiler/onnx/operators/microsoft/as_standard.h"

#include <algorithm>
#include <array>

#include "compiler/error.h"
#include "compiler/onnx/graph/node_call.h"

namespace rlx::compiler {
namespace {

Value runImporter(NodeCall& call, Builder& b, std::string_view name, const Values& inputs,
                  int opset) {
  call.opset = opset;
  call.inputs.assign(inputs.begin(), inputs.end());
  return std::visit(
      [&](auto importer) {
        const auto results = importer(OnnxNode(call), b);
        if constexpr (std::is_same_v<decltype(results), const Value>) {
          return results;
        } else {
          return Item(results.front()).tensor();
        }
      },
      findOperator(kOnnxDomain, name)->importer);
}

}  // namespace

Value importAs(const OnnxNode& node, Builder& b, std::string_view name, const Values& inputs,
               int opset) {
  NodeCall call = node.call();
  const Value result = runImporter(call, b, name, inputs, opset);
  node.call().attributes = std::move(call.attributes);
  return result;
}

Value applyActivation(const OnnxNode& node, Builder& b, Value x,
                      const std::vector<std::pair<std::string_view, double>>& parameters) {
  constexpr auto kActivations = std::to_array<std::string_view>(
      {"Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu",
       "ScaledTanh", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  // The last in which Clip has attributes for its bounds.
  constexpr int kOpset = 10;
  const std::string name = node.word("activation", "");
  if (name.empty()) return x;
  if (std::ranges::count(kActivations, name) == 0) fail("the activation {} is not supported", name);
  std::vector<Attribute> attributes(parameters.size());
  NodeCall call = node.call();
  call.attributes.clear();
  for (size_t index = 0; index < parameters.size(); ++index) {
    attributes[index].value = parameters[index].second;
    call.attributes.push_back({parameters[index].first, &attributes[index], &call.scope});
  }
  return runImporter(call, b, name, {x}, kOpset);
}

}  // namespace rlx::compiler
