#include "compiler/passes/device/adapt_to_device.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/device/passes.h"

namespace rlx::compiler {
namespace {

/// Layers that share a mask then share one node for it.
bool computeMask(Rewriter& rewriter, const Node& node) {
  const auto* attention = node.as<Attention>();
  if (attention == nullptr || !attention->maskProgram || hasOrderedMask(node)) return false;
  Values operands = rewriter.mapped(node.operands);
  const std::span<const Value> given = attention->maskInputs(operands);
  const Values inputs(given.begin(), given.end());
  Shape shape(operands.front().rank(), 1);
  for (const Value input : inputs)
    std::ranges::transform(shape, input.shape(), shape.begin(), broadcastOf);
  operands.resize(Attention::kMaskInputs);
  operands.push_back(rewriter.builder().add(Fused{*attention->maskProgram, shape}, inputs));
  if (attention->countsKeys) operands.push_back(rewriter.mapped(node.operands.back()));
  Attention plain = *attention;
  plain.maskProgram.reset();
  rewriter.replace(node.result(), rewriter.builder().add(plain, operands));
  return true;
}

/// Products and attention take and give the narrow type. Views, pooling and norms keep it. An
/// elementwise program reads it where it is given it, and writes it where a product will want it;
/// its arithmetic stays float32. Everything else, such as softmax and masks, stays float32.
///
/// The rewritten graph widens each narrow result again. Users look through that cast, and it goes
/// where none is left.
class Narrowing {
 public:
  Narrowing(const Graph& graph, const Target& target)
      : target_(target),
        narrow_(target.precision == Precision::Float16 ? ElementType::Float16
                                                       : ElementType::Bfloat16) {
    findWanted(graph.body());
  }

  bool rewrite(Rewriter& rewriter, const Node& node) const {
    if (!isForDevice(node, target_)) return false;
    if (isElementwise(node)) return rewriteProgram(rewriter, node);
    if (node.results.size() != 1 || node.operands.empty() || !isSingle(node.operand(0)))
      return false;
    Builder& b = rewriter.builder();
    Values operands = rewriter.mapped(node.operands);
    const bool isGiven = static_cast<bool>(narrowSource(operands.front()));
    const bool widensItself = node.as<Reduce>() != nullptr && isGiven;
    const bool keeps =
        keepsType(node) &&
        (node.as<Concat>() != nullptr ? wanted_.contains(node.result().id()) : isGiven);
    if (!takesNarrow(node) && !keeps && !widensItself) return false;
    for (Value& operand : std::span(operands).first(narrowedCount(node))) {
      if (operand)
        operand = narrowSource(operand) ? narrowSource(operand) : cast(b, operand, narrow_);
    }
    rewriter.replace(node.result(), cast(b, b.add(node.op, operands), node.result().element()));
    return true;
  }

 private:
  static bool isSingle(Value value) { return value && value.element() == ElementType::Float32; }

  static bool takesNarrow(const Node& node) {
    const Epilogue* epilogue = epilogueOf(node);
    return (epilogue != nullptr && !epilogue->program) || node.as<Attention>() != nullptr;
  }
  static bool keepsType(const Node& node) {
    return (node.operands.size() == 1 && selectsFromFirst(node)) || node.as<Pool>() != nullptr ||
           node.as<Norm>() != nullptr || node.as<Concat>() != nullptr;
  }
  static size_t narrowedCount(const Node& node) {
    return node.as<Attention>() != nullptr ? Attention::kMaskInputs : node.operands.size();
  }

  /// The narrow value that this one was widened from, or null.
  Value narrowSource(Value value) const {
    const Node* widening = isSingle(value) ? appliedBy(value, Function::Cast) : nullptr;
    return widening != nullptr && widening->operand(0).element() == narrow_ ? widening->operand(0)
                                                                            : Value();
  }

  /// A value is wanted narrow if a product will take it so, and no user needs all of its bits.
  void findWanted(const Region& region) {
    for (const Value result : region.results) needed_.insert(result.id());
    for (const auto& owned : std::views::reverse(region.nodes)) {
      const Node& node = *owned;
      for (const auto& nested : node.regions) findWanted(*nested);
      for (const Value result : node.results) {
        if (needed_.contains(result.id())) wanted_.erase(result.id());
      }
      const bool passesOn = keepsType(node) && !needed_.contains(node.result().id());
      const bool narrows = takesNarrow(node) || (passesOn && wanted_.contains(node.result().id()));
      for (size_t index = 0; index < node.operands.size(); ++index) {
        const Value operand = node.operand(index);
        if (!isSingle(operand)) continue;
        if (!isForDevice(node, target_) || index >= narrowedCount(node) ||
            (!narrows && !passesOn && !isElementwise(node))) {
          needed_.insert(operand.id());
        } else if (narrows) {
          wanted_.insert(operand.id());
        }
      }
    }
  }

  bool rewriteProgram(Rewriter& rewriter, const Node& node) const {
    ProgramBuilder builder;
    builder.add(node);
    const auto [wide, sources] = builder.finish(node.results);
    Values operands = rewriter.mapped(sources);
    Program program{wide.inputs};
    const auto append = [&](const Instruction& instruction) {
      program.instructions.push_back(instruction);
      return static_cast<uint16_t>(program.inputs.size() + program.instructions.size() - 1);
    };
    std::vector<uint16_t> renumbered;
    for (size_t index = 0; index < operands.size(); ++index) {
      uint16_t& number = renumbered.emplace_back(index);
      if (!narrowSource(operands[index])) continue;
      operands[index] = narrowSource(operands[index]);
      program.inputs[index] = narrow_;
      number = append({Function::Cast, ElementType::Float32, {number}});
    }
    for (Instruction instruction : wide.instructions) {
      for (int index = 0; index < traitsOf(instruction.function).arity; ++index) {
        instruction.operands[index] = renumbered[instruction.operands[index]];
      }
      renumbered.push_back(append(instruction));
    }
    for (size_t index = 0; index < wide.outputs.size(); ++index) {
      const uint16_t value = renumbered[wide.outputs[index]];
      const bool isWanted = wanted_.contains(node.results[index].id());
      program.outputs.push_back(isWanted ? append({Function::Cast, narrow_, {value}}) : value);
    }
    if (program.instructions.size() == wide.instructions.size() || !isValid(program) ||
        operands.empty())
      return false;
    if (const auto* step = node.as<Elementwise>();
        step != nullptr && step->function == Function::Cast) {
      // A plain cast is one that its users can look through.
      rewriter.replace(node.result(), cast(rewriter.builder(), operands.front(), step->element));
      return true;
    }
    const Values results =
        rewriter.builder().addNode(Fused{program, node.result().shape()}, operands);
    for (size_t index = 0; index < results.size(); ++index) {
      rewriter.replace(node.results[index],
                       cast(rewriter.builder(), results[index], node.results[index].element()));
    }
    return true;
  }

  const Target& target_;
  ElementType narrow_;
  std::unordered_set<uint32_t> wanted_;
  std::unordered_set<uint32_t> needed_;
};

}  // namespace

bool isForDevice(const Node& node, const Target& target) {
  if (target.isCpu()) return false;
  if (target.cuda.scanPlacement != ScanPlacement::Host) return true;
  // Among nested regions, only a loop's body has parameters.
  for (const Region* region = node.parent; region->parent != nullptr; region = region->parent) {
    if (!region->parameters.empty()) return false;
  }
  return true;
}

Graph adaptToDevice(Graph graph, const Target& target) {
  graph = Rewriter::rewrite(graph, computeMask);
  const Precision precision = target.precision;
  if (precision != Precision::Float16 && precision != Precision::Bfloat16) return graph;
  const Narrowing narrowing(graph, target);
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    return narrowing.rewrite(rewriter, node);
  });
}

}  // namespace rlx::compiler
