#include "compiler/signature/keep_state.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/signature/complex.h"

namespace rlx::compiler {
namespace {

void requireFit(const StatePair& pair, const Type& output, const Type& input) {
  bool fits = output.element == input.element && output.rank() == input.rank();
  for (int axis = 0; fits && axis < input.rank(); ++axis) {
    fits = isEqual(output.shape[axis], input.shape[axis]) != 0 || input.shape[axis].isSymbol();
  }
  if (input.element == ElementType::String) {
    fail("--state: input \"{}\" holds strings, which a session doesn't keep\n  give it in each run",
         pair.input);
  }
  if (!fits) {
    fail("--state: output \"{}\" is {}, but input \"{}\" is {}", pair.output, output.text(),
         pair.input, input.text());
  }
}

template <typename T>
void moveToEnd(std::vector<T>& items, ptrdiff_t position) {
  std::rotate(items.begin() + position, items.begin() + position + 1, items.end());
}

}  // namespace

void keepState(Graph& graph, const SignatureOptions& options) {
  ModelInfo& info = graph.info;
  Region& body = graph.body();
  const ptrdiff_t visibleOutputs = std::ssize(info.outputs);
  const VisibleTypes visible(info);
  for (const StatePair& pair : options.state) {
    const auto visibleInputs = std::span(info.inputs).first(info.inputs.size() - info.stateCount);
    const auto input = std::ranges::find(visibleInputs, pair.input, &GraphInput::name);
    const auto output = std::ranges::find(info.outputs, pair.output);
    if (input == visibleInputs.end())
      fail("--state: the model has no input \"{}\", or it is named twice", pair.input);
    if (output == info.outputs.end()) fail("--state: the model has no output \"{}\"", pair.output);
    const ptrdiff_t position = input - visibleInputs.begin();
    const Value result = body.results[output - info.outputs.begin()];
    requireFit(pair, visible.ofOutput(pair.output, result.type()),
               visible.ofInput(pair.input, body.parameters[position].type()));
    moveToEnd(info.inputs, position);
    moveToEnd(body.parameters, position);
    info.outputs.push_back(pair.output);
    body.results.push_back(result);
    ++info.stateCount;
  }
  for (ptrdiff_t index = visibleOutputs - 1; index >= 0; --index) {
    const std::string& name = info.outputs[index];
    if (std::ranges::count(options.state, name, &StatePair::output) == 0 ||
        std::ranges::count(options.outputs, name) > 0) {
      continue;
    }
    info.outputs.erase(info.outputs.begin() + index);
    body.results.erase(body.results.begin() + index);
  }
}

}  // namespace rlx::compiler
