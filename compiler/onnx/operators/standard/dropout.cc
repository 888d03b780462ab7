// ONNX's Dropout, which does nothing unless it is told that this is training.
#include "compiler/compose/widened_float.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/random.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// The share of elements to drop, as a float32 scalar.
Value ratioOf(const OnnxNode& node, Builder& b) {
  const Value none = scalar(b, 0, ElementType::Float32);
  if (node.opset() < 12 || !node.hasInput(2)) return none;
  const Value ratio = node.hasInput(1) ? cast(b, scalarInput(node, b, 1), ElementType::Float32)
                                       : scalar(b, 0.5, ElementType::Float32);
  return where(b, scalarInput(node, b, 2), ratio, none);
}

Values importDropout(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Value ratio = ratioOf(node, b);
  if (splatOf(ratio) == 0) {
    const ElementType element = node.opset() < 10 ? x.element() : ElementType::Bool;
    return {x, node.usesOutput(1) ? broadcastTo(b, scalar(b, 1, element), x.shape()) : Value()};
  }
  const RandomStream stream{node.randomStream(), static_cast<uint64_t>(node.integer("seed", 0))};
  const Value draws = b.add(Random{stream, false, {ElementType::Float32, x.shape()}}, {});
  const Value mask = applyFunction(b, Function::LessOrEqual, {ratio, draws});
  const Value wide = widenedFloat(b, x);
  const Value keptShare = subtract(b, scalarLike(b, 1, wide), cast(b, ratio, wide.element()));
  const Value kept = multiply(b, wide, cast(b, mask, wide.element()));
  return {cast(b, divide(b, kept, keptShare), x.element()), mask};
}

}  // namespace

OperatorTable dropoutOperators() {
  return {{kOnnxDomain, "Dropout", importDropout}};
}

}  // namespace rlx::compiler
