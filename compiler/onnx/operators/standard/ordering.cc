#include "compiler/ir/ops/ordering.h"

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

template <bool kGreatest>
Value importArgReduce(const OnnxNode& node, Builder& b) {
  const int axis = node.axis("axis", 0);
  const Value y =
      b.add(ArgReduce{axis, kGreatest, node.flag("select_last_index")}, {node.input(0)});
  return node.flag("keepdims", true) ? y : squeeze(b, y, axis);
}

Values importTopK(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", -1);
  if (node.opset() >= 10 && node.input(1).count() != 1) fail("K must be one number");
  Dim k = node.opset() >= 10 ? readDims(b, node.input(1)).front() : node.integer("k");
  if (!k.isConstant()) {
    // Once it is checked, clamping changes nothing, and gives the results' size a bound.
    const Requirement fits = TopK::requirementOn(k, x.dim(axis));
    b.require(fits.condition, fits.message, fits.arguments);
    k = clamp(k, 0, x.dim(axis));
  }
  // Sorted results also serve where `sorted` is 0.
  return b.addNode(TopK{axis, k, node.flag("largest", true)}, {x});
}

Value importHistogram(const OnnxNode& node, Builder& b) {
  return b.add(Histogram{node.integer("bins"), node.real("min"), node.real("max")},
               {node.input(0)});
}

}  // namespace

OperatorTable orderingOperators() {
  return {
      {kOnnxDomain, "ArgMax", importArgReduce<true>},
      {kOnnxDomain, "ArgMin", importArgReduce<false>},
      {kOnnxDomain, "TopK", importTopK},
      {kRlxDomain, "Histogram", importHistogram},
  };
}

}  // namespace rlx::compiler
