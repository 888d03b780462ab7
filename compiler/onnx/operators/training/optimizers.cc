#include "compiler/onnx/operators/training/optimizers.h"

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/onnx/graph/dim_lists.h"

namespace rlx::compiler {
namespace {

/// What an optimizer knows of one tensor.
struct Step {
  Term rate;
  Term count;  ///< Of the steps so far.
  Term x;
  Term gradient;  ///< With that of the norm's penalty.
  std::vector<Term> moments;
};

/// Gives the new tensor, and then its new moments.
using Rule = Values (*)(const OnnxNode& node, const Step& step);

constexpr double kUsualEpsilon = 1e-6F;

Values adagrad(const OnnxNode& node, const Step& step) {
  const Term rate = step.rate / (step.count * node.real("decay_factor", 0) + 1);
  const Term squares = step.moments[0] + step.gradient * step.gradient;
  const Term spread = squares.apply(Function::Sqrt) + node.real("epsilon", kUsualEpsilon);
  return {step.x - rate * step.gradient / spread, squares};
}

Values adam(const OnnxNode& node, const Step& step) {
  const double alpha = node.real("alpha", 0.9F);
  const double beta = node.real("beta", 0.999F);
  const Term mean = step.moments[0] * alpha + step.gradient * (1 - alpha);
  const Term squares = step.moments[1] * beta + step.gradient * step.gradient * (1 - beta);
  const auto filled = [&](double decay) {
    Builder& b = step.count.builder();
    return 1 - Term(b, applyFunction(b, Function::Power, {step.count.like(decay), step.count}));
  };
  const Term correction =
      choose(step.count > 0, filled(beta).apply(Function::Sqrt) / filled(alpha), 1);
  const Term spread = squares.apply(Function::Sqrt) + node.real("epsilon", kUsualEpsilon);
  const Term x = step.x - step.rate * correction * (mean / spread);
  return {x * (1 - node.real("norm_coefficient_post", 0)), mean, squares};
}

Values momentum(const OnnxNode& node, const Step& step) {
  const double alpha = node.real("alpha");
  const Term weight = choose(step.count > 0, step.count.like(node.real("beta")), 1);
  const Term velocity = step.moments[0] * alpha + weight * step.gradient;
  const bool looksAhead = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  return {step.x - step.rate * (looksAhead ? step.gradient + velocity * alpha : velocity),
          velocity};
}

/// The inputs are the rate, the count, all tensors, all their gradients, and so each moment.
template <Rule kRule, size_t kMoments>
Values importOptimizer(const OnnxNode& node, Builder& b) {
  constexpr size_t kKinds = 2 + kMoments;
  if (node.inputCount() < 2 + kKinds || (node.inputCount() - 2) % kKinds != 0) {
    fail("after the rate and the count it takes {} inputs for each tensor", kKinds);
  }
  const size_t tensors = (node.inputCount() - 2) / kKinds;
  Values outputs(tensors * (1 + kMoments));
  for (size_t tensor = 0; tensor < tensors; ++tensor) {
    const auto given = [&](size_t kind) {
      return Term(b, node.input(2 + kind * tensors + tensor));
    };
    const Term x = given(0);
    const auto number = [&](size_t index) {
      return Term(b, scalarInput(node, b, index)).as(x.element());
    };
    Step step{number(0), number(1), x, x * node.real("norm_coefficient", 0) + given(1), {}};
    for (size_t kind = 2; kind < kKinds; ++kind) step.moments.push_back(given(kind));
    const Values results = kRule(node, step);
    for (size_t kind = 0; kind < results.size(); ++kind)
      outputs[kind * tensors + tensor] = results[kind];
  }
  return outputs;
}

}  // namespace

OperatorTable optimizerOperators() {
  constexpr std::string_view kDomain = "ai.onnx.preview.training";
  return {
      {kDomain, "Adagrad", importOptimizer<adagrad, 1>},
      {kDomain, "Adam", importOptimizer<adam, 2>},
      {kDomain, "Momentum", importOptimizer<momentum, 1>},
  };
}

}  // namespace rlx::compiler
