#include "compiler/compose/term.h"
#include "compiler/compose/widened_float.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/stablehlo/operations/shape.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

/// The operands of a batch normalization, in the type that it is computed in.
class Features {
 public:
  Features(const Call& call, Builder& b)
      : call_(call), b_(b), axis_(call.axis("feature_index", call.real(0).rank())) {}

  Term whole(size_t operand) const {
    const Shape& shape = call_.real(0).shape();
    return {b_, widenedFloat(b_, withShape(b_, call_.real(operand), "an operand", shape))};
  }

  /// An operand with a number for each feature, so that it broadcasts against the whole.
  Term each(size_t operand) const {
    const Value x = call_.real(0);
    const Value row = withShape(b_, call_.real(operand), "an operand", {x.dim(axis_)});
    return {b_, placeAxes(b_, widenedFloat(b_, row), {axis_}, x.rank())};
  }

  Term reduced(Term x, Reduction reduction) const {
    return {b_, reduce(b_, x, reduction, otherAxes(x.value().rank(), {axis_}))};
  }

  Term deviation(Term variance) const {
    return (variance + call_.number("epsilon")).apply(Function::Sqrt);
  }

  Value result(Term x) const { return x.as(call_.real(0).element()); }
  Value resultRow(Term x) const { return result(x.reshaped({call_.real(0).dim(axis_)})); }

 private:
  const Call& call_;
  Builder& b_;
  int axis_;
};

Array importInference(const Call& call, Builder& b) {
  const Features features(call, b);
  const Term factor = features.each(1) / features.deviation(features.each(4));
  return features.result((features.whole(0) - features.each(3)) * factor + features.each(2));
}

Arrays importTraining(const Call& call, Builder& b) {
  const Features features(call, b);
  const Term mean = features.reduced(features.whole(0), Reduction::Mean);
  const Term centered = features.whole(0) - mean;
  const Term variance = features.reduced(centered * centered, Reduction::Mean);
  const Term factor = features.each(1) / features.deviation(variance);
  return {features.result(centered * factor + features.each(2)), features.resultRow(mean),
          features.resultRow(variance)};
}

Arrays importGradient(const Call& call, Builder& b) {
  const Features features(call, b);
  const Term deviation = features.deviation(features.each(3));
  const Term normalized = (features.whole(0) - features.each(2)) / deviation;
  const Term seed = features.whole(4);
  const Term direct = seed - features.reduced(seed, Reduction::Mean) -
                      normalized * features.reduced(seed * normalized, Reduction::Mean);
  return {features.result(direct * (features.each(1) / deviation)),
          features.resultRow(features.reduced(seed * normalized, Reduction::Sum)),
          features.resultRow(features.reduced(seed, Reduction::Sum))};
}

}  // namespace

OperationTable normalizationOperations() {
  return {
      {"stablehlo.batch_norm_grad", importGradient},
      {"stablehlo.batch_norm_inference", importInference},
      {"stablehlo.batch_norm_training", importTraining},
  };
}

}  // namespace rlx::compiler::stablehlo
