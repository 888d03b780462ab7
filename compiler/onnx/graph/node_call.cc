#include "compiler/onnx/graph/node_call.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/onnx/graph/graph_importer.h"

namespace rlx::compiler {

const BoundAttribute* NodeCall::findAttribute(std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &BoundAttribute::name);
  if (found == attributes.end()) return nullptr;
  found->isRead = true;
  return &*found;
}

const Item& NodeCall::item(size_t index) {
  static const Item kAbsent;
  inputsRead = std::max(inputsRead, index + 1);
  return index < inputs.size() ? inputs[index] : kAbsent;
}

const GraphSpecs& NodeCall::graphs(std::string_view name) {
  const BoundAttribute* bound = findAttribute(name);
  const auto* found =
      bound != nullptr ? std::get_if<GraphSpecs>(&bound->attribute->value) : nullptr;
  if (found == nullptr || found->empty()) fail("it needs a graph as its attribute \"{}\"", name);
  return *found;
}

Items NodeCall::importGraph(std::string_view name, size_t position, const Items& arguments,
                            int64_t instance, const Continuation* then) {
  const GraphSpec& graph = *graphs(name).at(position);
  const Scope* home = findAttribute(name)->home;
  Scope inner{&graph, home->frame, home, this, instance};
  // Old files list a graph's initializers after its real inputs.
  size_t count = graph.inputs.size();
  while (count > arguments.size() && graph.initializers.contains(graph.inputs[count - 1].name)) {
    --count;
  }
  if (count != arguments.size()) {
    fail("its graph \"{}\" takes {} inputs, but must take {}", name, count, arguments.size());
  }
  for (size_t index = 0; index < count; ++index) {
    inner.items[graph.inputs[index].name] = arguments[index];
  }
  return importer.importGraph(inner, graph.schedule, then);
}

}  // namespace rlx::compiler
