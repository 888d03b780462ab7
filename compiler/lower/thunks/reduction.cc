#include "compiler/ir/ops/reduction.h"

#include "compiler/error.h"
#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {
namespace {

/// The operands of a thunk that may work in place.
struct Mapping {
  OperandOffset x;
  OperandOffset y;
};

Mapping mappingOf(const Node& node, Lowering& lowering) {
  const View x = lowering.input(node.operand(0), Layout::Dense);
  const View y = lowering.output(node.result(), Layout::Dense, {0});
  return {lowering.read(x), lowering.write(y)};
}

}  // namespace

void lowerPrimitive(const Node& node, const Reduce& op, Lowering& lowering) {
  const std::vector<AxisRun> runs = runsOf(op.reducedAxes, node.operand(0).shape());
  if (runs.size() > 1) fail("internal error: a reduction over separate axes was not split");
  const AxisRun run = runs.empty() ? AxisRun{} : runs.front();
  const auto [reads, writes] = DenseOperands(node, lowering);
  lowering.emit(fb::CreateReduce(lowering.flatBuffer(), reads[0], writes[0],
                                 static_cast<uint8_t>(op.reduction), run.first, run.end));
}

void lowerPrimitive(const Node& node, const Norm& op, Lowering& lowering) {
  const auto rowAt = [&](size_t index) {
    const Value row = node.operand(index);
    return row ? std::optional(lowering.input(row, Layout::Dense)) : std::nullopt;
  };
  const std::optional<View> scaleView = rowAt(1);
  const std::optional<View> biasView = rowAt(2);
  const auto [x, y] = mappingOf(node, lowering);
  const OperandOffset scale = scaleView ? lowering.read(*scaleView) : OperandOffset();
  const OperandOffset bias = biasView ? lowering.read(*biasView) : OperandOffset();
  lowering.emit(
      fb::CreateNorm(lowering.flatBuffer(), x, scale, bias, y, op.subtractsMean, op.epsilon));
}

void lowerPrimitive(const Node& node, const Softmax& op, Lowering& lowering) {
  const auto [x, y] = mappingOf(node, lowering);
  lowering.emit(fb::CreateSoftmax(lowering.flatBuffer(), x, y, op.axis, op.logarithm));
}

void lowerPrimitive(const Node& node, const Cumulative& op, Lowering& lowering) {
  const auto [x, y] = mappingOf(node, lowering);
  lowering.emit(fb::CreateCumulative(lowering.flatBuffer(), x, y,
                                     static_cast<uint8_t>(op.reduction), op.axis, op.exclusive,
                                     op.reverse));
}

}  // namespace rlx::compiler
