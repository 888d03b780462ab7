#include "tools/provider/subgraph.h"

#include <algorithm>

namespace rlx::provider {
namespace {

Message initializerProto(const OrtValueInfo* value, Weights& weights) {
  // Shape inference needs the small ones in the model.
  constexpr size_t kLeastExternalBytes = 1024;
  constexpr int kExternal = 1;
  const Tensor tensor = initializerOf(value);
  if (tensor.bytes() < kLeastExternalBytes) return tensorProto(nameOf(value), tensor);
  Message proto = tensorHeader(nameOf(value), tensor);
  const auto addEntry = [&](const char* key, const std::string& text) {
    proto.message(field::tensor::kExternalData,
                  Message().text(field::entry::kKey, key).text(field::entry::kValue, text));
  };
  const size_t offset = weights.add({static_cast<const char*>(tensor.data), tensor.bytes()});
  addEntry("location", Weights::location());
  addEntry("offset", std::to_string(offset));
  addEntry("length", std::to_string(tensor.bytes()));
  return proto.integer(field::tensor::kDataLocation, kExternal);
}

}  // namespace

Subgraph::Subgraph(const GraphView& graph, const Group& group, std::span<const Message> protos) {
  namespace key = field::graph;
  const GraphView::Boundary boundary = graph.boundaryOf(group);
  Message proto = Message().text(key::kName, "subgraph");
  for (const size_t position : group) proto.message(key::kNode, protos[position]);
  for (const OrtValueInfo* value : boundary.constants) {
    proto.message(key::kInitializer, initializerProto(value, weights));
  }
  for (const OrtValueInfo* value : boundary.inputs) inputs.push_back(portOf(value).value());
  for (const OrtValueInfo* value : boundary.outputs) {
    Port& port = outputs.emplace_back(portOf(value).value());
    port.shape.reset();
    proto.message(key::kOutput, valueProto(port));
  }
  withoutInputs_ = modelHeader(graph.handle()).message(field::model::kGraph, proto).bytes();
}

std::string Subgraph::model(std::span<const Port> declared) const {
  Message graph;
  for (const Port& port : declared) graph.message(field::graph::kInput, valueProto(port));
  return withoutInputs_ + Message().message(field::model::kGraph, graph).bytes();
}

bool Subgraph::hasRanks() const {
  return std::ranges::all_of(inputs, [](const Port& port) { return port.shape.has_value(); });
}

}  // namespace rlx::provider
