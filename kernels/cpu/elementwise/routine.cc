#include "kernels/cpu/elementwise/routine.h"

#include <cstring>

#include "kernels/cpu/elementwise/step_selection.h"

namespace rlx::cpu {
namespace {
using Kind = StepNode::Kind;

/// Hands out register numbers, reusing the one freed last since that is warmest.
class Registers {
 public:
  uint32_t acquire(int elementSize) {
    for (size_t index = free_.size(); index-- > 0;) {
      const uint32_t number = free_[index];
      if (sizes_[number] != elementSize) continue;
      free_.erase(free_.begin() + static_cast<ptrdiff_t>(index));
      return number;
    }
    sizes_.push_back(elementSize);
    return sizes_.size() - 1;
  }
  void release(uint32_t number) { free_.push_back(number); }
  const std::vector<int>& sizes() const { return sizes_; }

 private:
  std::vector<int> sizes_;
  std::vector<uint32_t> free_;
};

/// Whether a step after `producer` reads an input that the producer's output could be.
bool readsInputLater(const StepGraph& graph, const std::vector<int>& uses, size_t producer) {
  const int size = elementSize(graph.nodes[producer].type);
  for (size_t index = producer + 1; index < graph.nodes.size(); ++index) {
    const StepNode& node = graph.nodes[index];
    // The copies that were appended since `uses` was counted are all used.
    const bool isUsed = index >= uses.size() || uses[index] > 0;
    for (int position = 0; isUsed && position < node.arity; ++position) {
      const StepNode& operand = graph.nodes[node.operands[position]];
      if (operand.kind == Kind::Input && elementSize(operand.type) == size) return true;
    }
  }
  return false;
}

/// For each node, the output that it is written to, or -1. Copies at the end fill the outputs that
/// their own steps can't.
std::vector<int> placeOutputs(StepGraph& graph, Isa isa, Aliasing aliasing,
                              uint32_t unwrittenOutputs) {
  const std::vector<int> uses = graph.countUses();
  std::vector<int> outputOf(graph.nodes.size() + graph.outputs.size(), -1);
  for (int output = 0; output < static_cast<int>(graph.outputs.size()); ++output) {
    if ((unwrittenOutputs >> output & 1U) != 0) continue;
    int& value = graph.outputs[output];
    if (outputOf[value] >= 0 ||
        (aliasing == Aliasing::InPlace && readsInputLater(graph, uses, value))) {
      const ElementType type = graph.nodes[value].type;
      graph.nodes.push_back({.type = type,
                             .function = findCopyStep(isa, elementSize(type)),
                             .arity = 1,
                             .operands = {value}});
      value = static_cast<int>(graph.nodes.size()) - 1;
    }
    outputOf[value] = output;
  }
  return outputOf;
}

}  // namespace

Routine::Routine(const Program& program, Isa isa, Aliasing aliasing, uint32_t unwrittenOutputs)
    : isa_(isa),
      inputCount_(static_cast<int>(program.inputs.size())),
      operandCount_(inputCount_ + static_cast<int>(program.outputs.size())) {
  for (int operand = 0; operand < operandCount_; ++operand) {
    const size_t value = operand < inputCount_ ? operand : program.outputs[operand - inputCount_];
    elementSizes_[operand] = rlx::elementSize(program.typeOf(value));
  }
  StepGraph graph = selectSteps(program, isa);
  const std::vector<int> outputOf = placeOutputs(graph, isa, aliasing, unwrittenOutputs);
  std::vector<int> uses = graph.countUses();
  std::vector<Location> locations(graph.nodes.size());
  Registers registers;

  for (uint32_t index = 0; index < graph.nodes.size(); ++index) {
    if (uses[index] == 0) continue;
    const StepNode& node = graph.nodes[index];
    const int size = rlx::elementSize(node.type);
    if (node.kind != Kind::Step) {
      locations[index] = node.kind == Kind::Input
                             ? Location{.base = index, .dependences = InputSet{1} << index}
                             : addConstant(node.bits, size);
      continue;
    }
    Step step{.function = node.function, .converter = node.converter, .resultSize = size};
    // The result never takes an operand's register: if that operand were uniform, the first group
    // would overwrite what the others still read. Until the layout, an offset is a register number.
    if (outputOf[index] >= 0) {
      step.result = {static_cast<uint32_t>(inputCount_ + outputOf[index]), 0, kAlwaysVarying};
    } else {
      step.result = {Frame::kRegisters, registers.acquire(size)};
    }
    for (int position = 0; position < node.arity; ++position) {
      const int operand = node.operands[position];
      const Location& location = locations[operand];
      step.operands[position] = location;
      step.result.dependences |= location.dependences;
      if (--uses[operand] == 0 && location.base == Frame::kRegisters) {
        registers.release(location.offset);
      }
    }
    locations[index] = step.result;
    steps_.push_back(step);
  }
  layOutScratch(registers.sizes());
}

Location Routine::addConstant(uint64_t bits, int size) {
  const auto offset = static_cast<uint32_t>(constants_.size() * sizeof(ConstantGroup));
  ConstantGroup& group = constants_.emplace_back();
  for (int64_t index = 0; index < kGroup; ++index) {
    std::memcpy(&group.bytes[index * size], &bits, size);
  }
  return {Frame::kConstants, offset};
}

void Routine::layOutScratch(const std::vector<int>& registerSizes) {
  constexpr int64_t kCacheBudget = int64_t{24} * 1024;
  constexpr int64_t kLargestBlock = 1024;
  constexpr int64_t kSmallestBlock = 256;
  int64_t bytesPerPoint = 0;
  for (const int size : registerSizes) bytesPerPoint += size;
  for (const int size : elementSizes_) bytesPerPoint += size;
  blockElements_ = kLargestBlock;
  while (blockElements_ > kSmallestBlock && blockElements_ * bytesPerPoint > kCacheBudget) {
    blockElements_ /= 2;
  }

  // The padding keeps blocks from lying a whole page apart, where loads wait for unrelated stores.
  const auto reserve = [&](int size) {
    const int64_t offset = scratchBytes_;
    scratchBytes_ += blockElements_ * size + 3 * kScratchAlignment;
    return offset;
  };
  std::vector<uint32_t> offsets;
  offsets.reserve(registerSizes.size());
  for (const int size : registerSizes) offsets.push_back(reserve(size));
  for (int operand = 0; operand < operandCount_; ++operand) {
    staging_[operand] = reserve(elementSizes_[operand]);
  }
  const auto resolve = [&](Location& location) {
    if (location.base == Frame::kRegisters) location.offset = offsets[location.offset];
  };
  for (Step& step : steps_) {
    resolve(step.result);
    std::ranges::for_each(step.operands, resolve);
  }
}

}  // namespace rlx::cpu
