#include "kernels/cpu/elementwise/step_selection.h"

#include <bit>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <span>

#include "kernels/math_constants.h"

namespace rlx::cpu {
namespace {
using enum Function;
using Kind = StepNode::Kind;

class Selector {
 public:
  Selector(const Program& program, Isa isa) : isa_(isa) {
    for (const ElementType type : program.inputs) {
      values_.push_back(add({.kind = Kind::Input, .type = type}));
    }
    for (const Instruction& instruction : program.instructions) {
      values_.push_back(translate(instruction));
    }
    for (const uint16_t output : program.outputs) {
      const int value = values_[output];
      const StepNode& source = node(value);
      graph_.outputs.push_back(
          source.kind == Kind::Step
              ? value
              : addStep(findCopyStep(isa_, elementSize(source.type)), source.type, {{value}}));
    }
    mergePairs();
  }

  StepGraph take() { return std::move(graph_); }

 private:
  const StepNode& node(int index) const { return graph_.nodes[index]; }

  int add(const StepNode& node) {
    graph_.nodes.push_back(node);
    return static_cast<int>(graph_.nodes.size()) - 1;
  }

  int addConstant(ElementType type, uint64_t bits) {
    return add({.kind = Kind::Constant, .type = type, .bits = bits});
  }

  int addStep(StepFunction function, ElementType type, std::span<const int> operands) {
    StepNode step{.type = type, .function = function, .arity = static_cast<int>(operands.size())};
    std::ranges::copy(operands, step.operands.begin());
    return add(step);
  }

  int addConverter(Converter converter, ElementType type, int source) {
    if (node(source).kind == Kind::Constant) {
      alignas(uint64_t) std::array<std::byte, sizeof(uint64_t)> result{};
      converter(&node(source).bits, result.data(), 1);
      return addConstant(type, std::bit_cast<uint64_t>(result));
    }
    for (int index = source + 1; index < static_cast<int>(graph_.nodes.size()); ++index) {
      const StepNode& other = node(index);
      if (other.converter == converter && other.type == type && other.operands[0] == source) {
        return index;
      }
    }
    const int step = addStep(convertStep, type, {{source}});
    graph_.nodes[step].converter = converter;
    return step;
  }

  int cast(int source, ElementType type, Overflow overflow = Overflow::NonFinite) {
    const ElementType from = node(source).type;
    if (changesNothing(from, type, overflow)) return source;
    const Conversion conversion = chooseConversion(isa_, from, type, overflow);
    if (conversion.second == nullptr) return addConverter(conversion.first, type, source);
    return addConverter(conversion.second, type,
                        addConverter(conversion.first, conversion.middle, source));
  }

  StepFunction find(Function function, ElementType type) const {
    const bool movesWords = function == Select && elementSize(type) == 4;
    const StepFunction vector =
        findVectorStep(isa_, function, movesWords ? ElementType::Float32 : type);
    return vector != nullptr ? vector : findScalarStep(function, type);
  }

  /// Computes in the narrowest type that has a step for `function`, and leaves the result in it.
  int compute(Function function, std::array<int, 3> operands) {
    const FunctionTraits& traits = traitsOf(function);
    ElementType type = node(operands[traits.arity - 1]).type;
    if (find(function, type) == nullptr) type = computeTypeOf(type);
    if (find(function, type) == nullptr) type = ElementType::Float64;
    for (int index = function == Select ? 1 : 0; index < traits.arity; ++index) {
      operands[index] = cast(operands[index], type);
    }
    const bool givesBool =
        traits.signature == Signature::Compare || traits.signature == Signature::Classify;
    const int step = addStep(find(function, type), givesBool ? ElementType::Bool : type,
                             std::span(operands).first(traits.arity));
    if (type == ElementType::Float32) graph_.nodes[step].mergeable = function;
    return step;
  }

  /// Unlike a root, it is positive for -0 and for minus infinity.
  int halfPower(int base) {
    constexpr double kLowest = -std::numeric_limits<double>::infinity();
    const int lowest =
        cast(addConstant(ElementType::Float64, std::bit_cast<uint64_t>(kLowest)), node(base).type);
    const int isLowest = compute(Equal, {base, lowest});
    return compute(Abs, {compute(Select, {isLowest, base, compute(Sqrt, {base})})});
  }

  int wholePower(int base, int exponent) {
    if (exponent == 1) return base;
    const int root = wholePower(base, exponent / 2);
    const int square = compute(Multiply, {root, root});
    return exponent % 2 == 0 ? square : compute(Multiply, {square, base});
  }

  /// Exporters write squares, cubes and roots as powers, which would cost fifty times as much.
  int power(int base, int exponent) {
    if (node(exponent).kind == Kind::Constant && isFloat(node(base).type)) {
      const auto value = std::bit_cast<double>(node(cast(exponent, ElementType::Float64)).bits);
      const int wide = cast(base, computeTypeOf(node(base).type));
      if (value == 1) return base;
      if (value == 0.5) return halfPower(wide);
      if (value > 1 && value <= fit::kMostMultipliedPower && value == std::floor(value)) {
        return wholePower(wide, static_cast<int>(value));
      }
    }
    return compute(Power, {base, exponent});
  }

  /// Widening copies an integer's sign into bits that must be neither shifted in nor counted.
  int ownBits(int value) {
    const ElementType type = node(value).type;
    if (!isSignedInteger(type) || type == ElementType::Int64) return value;
    const int mask = addConstant(ElementType::Int64, (uint64_t{1} << traitsOf(type).bits) - 1);
    return compute(And, {value, mask});
  }

  int translate(const Instruction& instruction) {
    const ElementType type = instruction.type;
    std::array<int, 3> operands{};
    for (int index = 0; index < traitsOf(instruction.function).arity; ++index) {
      operands[index] = values_[instruction.operands[index]];
    }
    switch (instruction.function) {
      case Constant: return addConstant(type, instruction.bits);
      case Cast: return cast(operands[0], type);
      case SaturatingCast: return cast(operands[0], type, Overflow::Saturate);
      case Power: return cast(power(operands[0], operands[1]), type);
      case Not:
        if (type == ElementType::Bool) return compute(Xor, {operands[0], addConstant(type, 1)});
        break;
      case ShiftRight:
      case PopulationCount: operands[0] = ownBits(operands[0]); break;
      case LeadingZeros: {
        const int count = compute(LeadingZeros, {ownBits(operands[0])});
        const int gained = addConstant(node(count).type, 64 - traitsOf(type).bits);
        return cast(compute(Subtract, {count, gained}), type);
      }
      default: break;
    }
    return cast(compute(instruction.function, operands), type);
  }

  /// Makes `second` compute its operand at `position` too, if there is a step for the pair.
  bool merge(StepNode& second, int position) {
    const StepNode& first = node(second.operands[position]);
    const bool commutes = second.mergeable == Add || second.mergeable == Multiply ||
                          second.mergeable == Min || second.mergeable == Max;
    const StepFunction pair =
        findPairStep(isa_, {first.mergeable, second.mergeable, position == 1 && !commutes});
    if (pair == nullptr) return false;
    second.operands = {first.operands[0], first.operands[1], second.operands[1 - position],
                       second.operands[2]};
    second.function = pair;
    second.mergeable = Constant;
    ++second.arity;
    return true;
  }

  void mergePairs() {
    const std::vector<int> uses = graph_.countUses();
    for (StepNode& second : graph_.nodes) {
      if (second.mergeable == Constant || second.arity < 2) continue;
      for (const int position : {0, 1}) {
        if (uses[second.operands[position]] == 1 && merge(second, position)) break;
      }
    }
  }

  Isa isa_;
  StepGraph graph_;
  std::vector<int> values_;  ///< The node that holds each of the program's values, in its own type.
};

}  // namespace

std::vector<int> StepGraph::countUses() const {
  std::vector<int> uses(nodes.size());
  for (const int output : outputs) ++uses[output];
  for (size_t index = nodes.size(); index-- > 0;) {
    if (uses[index] == 0) continue;
    for (int operand = 0; operand < nodes[index].arity; ++operand) {
      ++uses[nodes[index].operands[operand]];
    }
  }
  return uses;
}

StepGraph selectSteps(const Program& program, Isa isa) {
  return Selector(program, isa).take();
}

}  // namespace rlx::cpu
