#include "compiler/generation/named_call.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

const DeclaredValue* findInput(const OpenModel& model, std::string_view name) {
  const std::vector<DeclaredValue>& inputs = model.spec.graph->inputs;
  const auto found = std::ranges::find(inputs, name, &DeclaredValue::name);
  return found != inputs.end() ? &*found : nullptr;
}

std::optional<size_t> findOutput(const OpenModel& model, std::string_view name) {
  const std::vector<std::string_view>& outputs = model.schedule.outputs;
  const auto found = std::ranges::find(outputs, name);
  if (found == outputs.end()) return {};
  return found - outputs.begin();
}

bool needsValue(const OpenModel& model, const DeclaredValue& input,
                const SignatureOptions& options) {
  return !options.constants.contains(input.name) &&
         !model.spec.graph->initializers.contains(input.name) &&
         model.schedule.lastUse.contains(input.name);
}

NamedCall::NamedCall(const OpenModel& model, const SignatureOptions& options)
    : model_(model), frame_{model.spec.opsets}, scope_{model.spec.graph.get(), &frame_} {
  for (const auto& [name, tensor] : options.constants) offer(name, constant(model.b, tensor));
}

void NamedCall::offer(std::string_view name, Value value) {
  const DeclaredValue* input = findInput(model_, name);
  if (input == nullptr) return;
  if (value.rank() == 0 && input->shape) {
    value = withRank(model_.b, value, static_cast<int>(input->shape->size()));
  }
  scope_.items[input->name] = cast(model_.b, value, elementTypeNumbered(input->typeNumber));
}

void NamedCall::import() {
  results_ = model_.importer.importGraph(scope_, model_.schedule, nullptr);
}

Value NamedCall::result(std::string_view name) const {
  return results_[*findOutput(model_, name)].tensor();
}

}  // namespace rlx::compiler
