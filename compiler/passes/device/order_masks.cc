#include <algorithm>
#include <optional>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/device/adapt_to_device.h"
#include "compiler/passes/device/passes.h"
#include "runtime/thunks/checks/ordered_mask.h"

namespace rlx::compiler {
namespace {

/// Along which axes of the scores a value of the mask may vary.
struct Reach {
  bool queries = false;
  bool keys = false;

  bool isBoth() const { return queries && keys; }
};

Reach reachOf(Value value) {
  return {value.dim(2) != 1, value.dim(3) != 1};
}

std::span<const uint16_t> operandsOf(const Instruction& instruction) {
  return std::span(instruction.operands).first(traitsOf(instruction.function).arity);
}

bool comparesPositions(const Program& program, const Instruction& instruction) {
  const ElementType type = program.typeOf(instruction.operands[0]);
  return (instruction.function == Function::Less ||
          instruction.function == Function::LessOrEqual) &&
         (type == ElementType::Int64 || type == ElementType::Int32);
}

/// The one instruction through which queries bear on the mask, if it compares them with the keys.
const Instruction* soleComparison(const Program& program, std::span<const Value> inputs) {
  std::vector<Reach> reaches;
  std::ranges::transform(inputs, std::back_inserter(reaches), reachOf);
  if (std::ranges::any_of(reaches, &Reach::isBoth)) return nullptr;
  const Instruction* comparison = nullptr;
  for (const Instruction& instruction : program.instructions) {
    Reach reach;
    bool readsQueries = false;
    bool followsComparison = false;
    for (const uint16_t operand : operandsOf(instruction)) {
      const Reach own = reaches[operand];
      reach = {reach.queries || own.queries, reach.keys || own.keys};
      readsQueries = readsQueries || (own.queries && !own.keys);
      followsComparison = followsComparison || own.isBoth();
    }
    reaches.push_back(reach);
    if (!reach.isBoth() || !readsQueries) continue;
    if (comparison != nullptr || followsComparison || !comparesPositions(program, instruction)) {
      return nullptr;
    }
    comparison = &instruction;
  }
  return reaches[program.outputs.front()].isBoth() ? comparison : nullptr;
}

/// Every value of the program, as nodes, where the comparison gives `outcome`.
Values spelledOut(Builder& b, const Program& program, std::span<const Value> inputs,
                  const Instruction& comparison, bool outcome) {
  const auto number = [&](ElementType type, uint64_t bits) {
    return constant(b, Tensor::copyOf(type, {1, 1, 1, 1}, &bits));
  };
  Values values(inputs.begin(), inputs.end());
  for (const Instruction& instruction : program.instructions) {
    Values operands;
    for (const uint16_t operand : operandsOf(instruction)) operands.push_back(values[operand]);
    if (&instruction == &comparison) {
      values.push_back(number(ElementType::Bool, outcome ? 1 : 0));
    } else if (instruction.function == Function::Constant) {
      values.push_back(number(instruction.type, instruction.bits));
    } else {
      values.push_back(b.add(Elementwise{instruction.function, instruction.type}, operands));
    }
  }
  return values;
}

bool orderMask(Rewriter& rewriter, const Node& node) {
  const auto* attention = node.as<Attention>();
  if (attention == nullptr || !attention->maskProgram) return false;
  const Program& program = *attention->maskProgram;
  const Values given = rewriter.mapped(node.operands);
  const std::span<const Value> inputs = attention->maskInputs(given);
  const Instruction* comparison = soleComparison(program, inputs);
  if (comparison == nullptr) return false;

  Builder& b = rewriter.builder();
  const bool isStrict = comparison->function == Function::Less;
  // a <= b fails just where b < a.
  const Values whereLess = spelledOut(b, program, inputs, *comparison, isStrict);
  const Values elsewhere = spelledOut(b, program, inputs, *comparison, !isStrict);
  Value lesser = cast(b, whereLess[comparison->operands[isStrict ? 0 : 1]], ElementType::Int64);
  Value greater = cast(b, whereLess[comparison->operands[isStrict ? 1 : 0]], ElementType::Int64);
  if (reachOf(lesser).keys) {
    // Flipping every bit reverses the order and, unlike negation, never overflows.
    lesser = applyFunction(b, Function::Not, {std::exchange(greater, lesser)});
    greater = applyFunction(b, Function::Not, {greater});
  }
  Values operands(given.begin(), given.begin() + Attention::kMaskInputs);
  const uint16_t mask = program.outputs.front();
  operands.insert(operands.end(), {lesser, greater, elsewhere[mask], whereLess[mask]});
  operands.insert(operands.end(), given.begin() + Attention::kMaskInputs + std::ssize(inputs),
                  given.end());
  Attention ordered = *attention;
  ordered.maskProgram = runtime::orderedMaskProgram();
  rewriter.replace(node.result(), b.add(ordered, operands));
  return true;
}

}  // namespace

bool hasOrderedMask(const Node& node) {
  const Attention& attention = *node.as<Attention>();
  if (attention.maskProgram != runtime::orderedMaskProgram()) return false;
  const std::span<const Value> inputs = attention.maskInputs(node.operands);
  const auto isByKey = [](Value input) { return !reachOf(input).queries; };
  return !reachOf(inputs.front()).keys && std::ranges::all_of(inputs.subspan(1), isByKey);
}

Graph orderMasks(Graph graph) {
  return has<Attention>(graph) ? Rewriter::rewrite(graph, orderMask) : std::move(graph);
}

}  // namespace rlx::compiler
