#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/standard/image/windows.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Values importBatchNormalization(const OnnxNode& node, Builder& b) {
  const Value given = node.input(0);
  if (given.rank() == 0) fail("the input must not be a scalar");
  const Value x = widened(b, given.rank() == 1 ? unsqueeze(b, given, 1) : given);
  // Before opset 9 the statistics could have an entry for every position too.
  const bool isPerChannel = node.opset() >= 9 || node.flag("spatial", true);
  const auto parameter = [&](size_t index) {
    const Value value = cast(b, node.input(index), x.element());
    if (isPerChannel) return alongChannels(b, value, x);
    Shape shape = x.shape();
    shape[0] = 1;
    return reshape(b, value, shape);
  };
  Value mean = parameter(3);
  Value variance = parameter(4);
  Values results(1);

  // Before opset 14 a node trains if it has the outputs of training, whether or not they are used.
  const bool trains = node.opset() >= 14 ? node.flag("training_mode") : node.outputCount() > 1;
  if (trains && !isPerChannel) fail("training with spatial = 0 is not supported");
  if (trains) {
    std::vector<int> axes = identityPermutation(x.rank());
    axes.erase(axes.begin() + 1);
    const double momentum = node.real("momentum", 0.9);
    const auto update = [&](Value running, Value current, Value like) {
      const Value mixed = add(b, multiply(b, running, scalarLike(b, momentum, x)),
                              multiply(b, current, scalarLike(b, 1 - momentum, x)));
      results.push_back(cast(b, reshape(b, mixed, like.shape()), like.element()));
      return current;
    };
    mean = update(mean, reduce(b, x, Reduction::Mean, axes), node.input(3));
    const Value centred = subtract(b, x, mean);
    const Value squares = multiply(b, centred, centred);
    variance = update(variance, reduce(b, squares, Reduction::Mean, axes), node.input(4));
  }

  // As one scale and one shift, which fold into a convolution before them.
  const Value softened = add(b, variance, scalarLike(b, node.real("epsilon", 1e-5), x));
  const Value scale = divide(b, parameter(1), applyFunction(b, Function::Sqrt, {softened}));
  const Value shift = subtract(b, parameter(2), multiply(b, mean, scale));
  const Value y = add(b, multiply(b, x, scale), shift);
  results[0] = reshape(b, cast(b, y, given.element()), given.shape());
  return results;
}

}  // namespace

OperatorTable batchNormalizationOperators() {
  return {{kOnnxDomain, "BatchNormalization", importBatchNormalization}};
}

}  // namespace rlx::compiler
