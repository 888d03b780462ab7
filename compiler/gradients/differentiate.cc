#include "compiler/gradients/differentiate.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/error.h"
#include "compiler/gradients/checkpoints.h"
#include "compiler/gradients/loop_shapes.h"
#include "compiler/gradients/sweep.h"
#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/passes/loops/passes.h"
#include "compiler/passes/simplify/passes.h"
#include "compiler/signature/complex.h"

namespace rlx::compiler {

/// (loss, inputs...) -> the gradient by each input. It ends the graph, and holds the place of the
/// backward sweep until the rewriter comes to it.
struct GradientRequest {
  static constexpr std::string_view kName = "gradients";

  static void fields(Fields& /*field*/) {}
  static Types infer(TypeRule& rule) { return typesOf(std::span(rule.operands()).subspan(1)); }
  static void axes(Axes& /*allFixed*/) {}
};

namespace gradients {
namespace {

Targets findTargets(const Graph& graph, const GradientOptions& options) {
  const ModelInfo& info = graph.info;
  const VisibleTypes visible(info);
  const auto requireFloat = [](std::string_view flag, const std::string& name, const Type& type) {
    if (isFloat(type.element)) return;
    fail("{} {}: it is {}, and only floats have gradients", flag, name, type.text());
  };
  Targets targets;
  targets.loss = std::ranges::find(info.outputs, options.loss) - info.outputs.begin();
  requireFloat("--grad", options.loss,
               visible.ofOutput(options.loss, graph.body().results.at(targets.loss).type()));
  for (const std::string& name : options.wrt) {
    const size_t input =
        std::ranges::find(info.inputs, name, &GraphInput::name) - info.inputs.begin();
    if (input == info.inputs.size()) fail("--wrt {}: the model doesn't give its type", name);
    if (std::ranges::count(targets.inputs, input) > 0) continue;
    if (std::ranges::count(info.outputs, name + ".grad") > 0) {
      fail("--wrt {0}: the model already has an output \"{0}.grad\"", name);
    }
    requireFloat("--wrt", name, visible.ofInput(name, graph.body().parameters[input].type()));
    targets.inputs.push_back(input);
  }
  return targets;
}

const Node& addRequest(Graph& graph, const Targets& targets) {
  Builder b(graph);
  b.setOrigin(std::make_shared<Origin>("--grad " + graph.info.outputs[targets.loss]));
  Values operands = {graph.body().results[targets.loss]};
  for (const size_t input : targets.inputs) operands.push_back(graph.body().parameters[input]);
  const Values results = b.addNode(GradientRequest{}, operands);
  for (size_t index = 0; index < results.size(); ++index) {
    b.addOutput(graph.info.inputs[targets.inputs[index]].name + ".grad", results[index]);
  }
  return *results.front().producer();
}

void answer(Sweep& sweep, const Node& request) {
  Builder& b = sweep.builder();
  const Value loss = request.operand(0);
  Sums sums(b, sweep.activity());
  sums.set(loss, filled(b, 1, {computeTypeOf(loss.element()), loss.shape()}));
  sweep.backward(*request.parent, sums);
  b.setOrigin(request.origin);
  for (const Value result : request.results) {
    const Value sum = sums.of(request.operand(1 + result.position()));
    sweep.rewriter().replace(result, cast(b, sum, result.element()));
  }
}

Graph addGradients(Graph graph, const Targets& targets, const Reporter& reporter) {
  const Node& request = addRequest(graph, targets);
  const Activity activity(graph, targets);
  for (const size_t input : targets.inputs) {
    if (activity.has(graph.body().parameters[input]) || !reporter.notice) continue;
    reporter.notice(text("--wrt {}: no gradient reaches it from \"{}\", so its gradient is zero",
                         graph.info.inputs[input].name, graph.info.outputs[targets.loss]));
  }
  std::optional<Sweep> sweep;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    if (!sweep) sweep.emplace(graph, activity, rewriter);
    if (&node != &request) return sweep->forward(node);
    answer(*sweep, request);
    return true;
  });
}

}  // namespace
}  // namespace gradients

Graph differentiate(Graph graph, const GradientOptions& gradient, bool optimizes,
                    const Reporter& reporter) {
  const gradients::Targets targets = gradients::findTargets(graph, gradient);
  removeDeadCode(graph);
  if (has<Loop>(graph)) {
    // What a loop doesn't change needs no saving, and is differentiated once and not on each trip.
    // Nor is a stack saved on each trip, as the carry that holds it would be.
    if (optimizes) {
      for (auto* pass : {pruneLoops, countLoops, simplifyIndices, hoistInvariants, recoverScans}) {
        graph = pass(std::move(graph));
      }
    }
    graph = gradients::pinCarries(graph, targets);
    if (gradient.checkpoints > 0) {
      graph = gradients::cutAtCheckpoints(graph, targets, gradient.checkpoints, reporter);
    }
  }
  graph = gradients::addGradients(std::move(graph), targets, reporter);
  // This drops the rows that a backward loop doesn't read, so that the next pruning drops their
  // stacks.
  return optimizes ? pruneLoops(std::move(graph)) : std::move(graph);
}

}  // namespace rlx::compiler
