// Constant folding by the runtime itself: one node becomes a plan, which runs once.
#include "compiler/lower/evaluate.h"

#include "compiler/error.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/pipeline.h"
#include "runtime/session/session.h"

namespace rlx::compiler {
namespace {

Graph graphOf(const Op& op, const std::vector<std::optional<Tensor>>& operands,
              const std::shared_ptr<DimContext>& dims) {
  Graph graph(evaluate, dims);
  Builder b(graph, Builder::Symbols::Kept);
  Values inputs;
  for (const std::optional<Tensor>& operand : operands) {
    inputs.push_back(operand ? b.addInput({}, {operand->type(), shapeOf(operand->shape())})
                             : Value());
  }
  for (const Value result : b.addNode(op, inputs)) b.addOutput({}, result);
  return graph;
}

std::vector<rlx_string> viewsOf(const Tensor& strings) {
  std::vector<rlx_string> views;
  for (const std::string_view string : stringsOf(strings)) {
    views.push_back({string.data(), string.size()});
  }
  return views;
}

Tensor copyOf(const rlx_tensor& output) {
  const Extents shape(output.shape, output.shape + output.rank);
  if (output.dtype != RLX_STRING) {
    return Tensor::copyOf(static_cast<ElementType>(output.dtype), shape, output.data);
  }
  std::vector<std::string_view> strings;
  for (const auto& [data, size] :
       std::span(static_cast<const rlx_string*>(output.data), elementCount(shape))) {
    strings.emplace_back(data, size);
  }
  return stringTensor(shape, strings);
}

std::vector<Tensor> run(runtime::Session& session, const Graph& graph,
                        const std::vector<std::optional<Tensor>>& operands) {
  std::vector<Tensor> inputs;
  std::vector<std::vector<rlx_string>> strings;
  for (const std::optional<Tensor>& operand : operands) {
    if (!operand) continue;
    const Tensor& dense = inputs.emplace_back(operand->dense());
    rlx_tensor tensor{static_cast<rlx_dtype>(dense.type()), dense.shape().size(),
                      dense.shape().data(), dense.data()};
    if (tensor.dtype == RLX_STRING) tensor.data = strings.emplace_back(viewsOf(dense)).data();
    session.setInput(inputs.size() - 1, &tensor);
  }
  const Values& values = graph.body().results;
  std::vector<Tensor> results(values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    const std::optional<Extents> extents = constantsOf(values[index].shape());
    if (!extents || isString(values[index])) continue;
    results[index] = Tensor::allocate(values[index].element(), *extents);
    session.setOutput(index, std::span(results[index].mutableData(), results[index].denseBytes()));
  }
  session.run();
  for (size_t index = 0; index < values.size(); ++index) {
    if (results[index].data() == nullptr) results[index] = copyOf(session.output(index));
  }
  return results;
}

}  // namespace

std::optional<std::vector<Tensor>> evaluate(const Op& op,
                                            const std::vector<std::optional<Tensor>>& operands,
                                            const std::shared_ptr<DimContext>& dims) {
  const Graph graph = runPasses(graphOf(op, operands, dims), {.optimize = false});
  const PlanImage image = lower(graph, {});
  const AlignedBytes bytes = image.toMemory();
  const auto plan = std::make_shared<const runtime::Plan>(std::span(bytes.get(), image.size()));

  // Most folds are of a few numbers, for which reserving an arena would be most of the work.
  alignas(runtime::kBufferAlignment) thread_local std::array<std::byte, 65536> smallArena;
  runtime::Session::Options settings{.isa = cpu::Isa::Baseline, .arena = smallArena};
  while (true) {
    try {
      runtime::Session session(plan, settings);
      return run(session, graph, operands);
    } catch (const runtime::Error& error) {
      if (error.status() == RLX_RUN_FAILED || error.status() == RLX_UNAVAILABLE) return {};
      if (error.status() != RLX_OUT_OF_MEMORY || !settings.arena) fail("{}", error.what());
      settings.arena.reset();
    }
  }
}

}  // namespace rlx::compiler
