#include "compiler/lower/thunks/recurrence.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/lower/native.h"
#include "compiler/lower/thunks/elementwise.h"

namespace rlx::compiler {

std::optional<BoundProgram> recurrenceOf(const Node& loop) {
  const Loop& op = *loop.as<Loop>();
  const Region& body = *loop.regions.front();
  if (op.conditional || op.carryCount == 0 || !op.symbols.empty()) return {};
  ProgramBuilder builder;
  for (const Value parameter : std::span(body.parameters).subspan(1)) builder.addInput(parameter);
  for (const auto& node : body.nodes) {
    if (isElementwise(*node) && !node->op.mayFail(*node)) {
      builder.add(*node);
    } else if (node->as<Constant>() == nullptr) {
      return {};
    }
  }
  BoundProgram bound = builder.finish(body.results);
  const Shape& lanes = body.results.front().shape();
  // A row that nothing reads was never required to broadcast, so it must provably do so.
  const auto fitsLanes = [&](Value operand) {
    const auto broadcasts = [](Dim from, Dim to) { return from == 1 || from == to; };
    return operand != body.parameters.front() &&
           std::ranges::equal(operand.shape(), lanes, broadcasts);
  };
  if (!isValid(bound.program) || !std::ranges::all_of(bound.operands, fitsLanes) ||
      std::ranges::any_of(body.results, [&](Value result) { return result.shape() != lanes; })) {
    return {};
  }
  return bound;
}

void lowerRecurrence(const Node& loop, const BoundProgram& body, Lowering& lowering) {
  const Loop& op = *loop.as<Loop>();
  const size_t carries = op.carryCount;
  std::vector<View> inputs;
  for (size_t index = 0; index < body.operands.size(); ++index) {
    const bool isOperand = index < loop.operands.size();
    View& view = inputs.emplace_back(
        lowering.input(isOperand ? loop.operands[index] : body.operands[index]));
    if (isOperand && index >= carries && op.reversedInputs[index - carries])
      view = view.reversed(0);
  }
  std::vector<View> outputs;
  for (size_t index = 0; index < loop.results.size(); ++index) {
    const bool isCarry = index < carries;
    const std::vector<size_t> overwritable(isCarry ? 1 : 0, index);
    View& view =
        outputs.emplace_back(lowering.output(loop.results[index], Layout::Dense, overwritable));
    if (!isCarry && op.reversedStacks[index - carries]) view = view.reversed(0);
  }
  lowering.native().addToLoop(loop, false);
  const std::span<const View> reads = inputs;
  const auto program = programTable(lowering, body.program);
  const uint32_t trips = lowering.expression(op.maxTrips);
  const OperandsOffset initial = lowering.readAll(reads.first(carries));
  const OperandsOffset scanned = lowering.readAll(reads.subspan(carries, op.reversedInputs.size()));
  const OperandsOffset invariants = lowering.readAll(reads.subspan(loop.operands.size()));
  const OperandsOffset finals = lowering.writeAll(std::span(outputs).first(carries));
  const OperandsOffset stacks = lowering.writeAll(std::span(outputs).subspan(carries));
  lowering.emit(fb::CreateRecurrence(lowering.flatBuffer(), program, trips, initial, scanned,
                                     invariants, finals, stacks));
}

}  // namespace rlx::compiler
