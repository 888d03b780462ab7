#include "compiler/codegen/coverage.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/codegen/items.h"
#include "compiler/codegen/nest/scalar_rules.h"
#include "compiler/error.h"
#include "compiler/ir/group.h"
#include "compiler/ir/ops/algebra.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/blocked.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/storage.h"
#include "compiler/ir/ops/views.h"
#include "kernels/native_frame.h"

namespace rlx::compiler::codegen {
namespace {

/// A step of more work than this is worth a tuned kernel, and threads.
constexpr int64_t kMostWork = 65536;
/// A row of a matrix that is factorized or solved for is one vector.
constexpr int64_t kLongestRow = 32;

template <typename... Primitive>
bool isOneOf(const Node& node) {
  return ((node.as<Primitive>() != nullptr) || ...);
}

bool hasShortRows(Value matrices) {
  return matrices.dim(-1).isConstant() && matrices.dim(-1) != 0 &&
         matrices.dim(-1).constant() <= kLongestRow;
}

bool isTaken(const Node& node) {
  if (const auto* op = node.as<Factorize>()) {
    return (op->factorization == Factorization::Cholesky ||
            op->factorization == Factorization::Lu) &&
           hasShortRows(node.operand(0));
  }
  if (node.as<TriangularSolve>() != nullptr) return hasShortRows(node.operand(1));
  if (const auto* op = node.as<Check>())
    return op->requirement.arguments.size() <= native::kFaultNumbers;
  if (node.as<Bitcast>() != nullptr) {
    return node.result().element() != ElementType::Bool &&
           node.operand(0).element() != ElementType::Bool;
  }
  if (node.as<MatMul>() != nullptr) {
    const ElementType element = computeTypeOf(node.result().element());
    return node.operand(0).element() == element && node.operand(1).element() == element &&
           producedBy<BlockedConstant>(node.operand(1)) == nullptr;
  }
  return isView(node) ||
         isOneOf<Constant, DimValues, Iota, Unfilled, Random, Elementwise, Fused, Concat, Pad,
                 UpdateSlice, DynamicSlice, DynamicUpdateSlice, Gather, GatherTuples,
                 GatherElements, ScatterTuples, ScatterElements, Reduce, ArgReduce, Cumulative,
                 Softmax, Norm, Loop, Case, Group>(node);
}

const Program* programIn(const Node& node) {
  if (const auto* fused = node.as<Fused>()) return &fused->program;
  const Epilogue* epilogue = epilogueOf(node);
  return epilogue != nullptr && epilogue->program ? &*epilogue->program : nullptr;
}

std::vector<ElementType> elementsIn(const Node& node) {
  std::vector<ElementType> elements;
  for (const Values* values : {&node.operands, &node.results}) {
    for (const Value value : *values) {
      if (value) elements.push_back(value.element());
    }
  }
  for (const auto& region : node.regions) {
    for (const Value result : region->results) elements.push_back(result.element());
  }
  if (const Program* program = programIn(node)) {
    for (const Instruction& instruction : program->instructions)
      elements.push_back(instruction.type);
  }
  return elements;
}

std::string located(const Node& node, const std::string& obstacle) {
  const std::string origin = node.origin->text();
  return origin.empty() ? obstacle : origin + ": " + obstacle;
}

}  // namespace

std::string obstacleIn(const Node& node) {
  if (!node.op.definedSymbols().empty()) return "a size depends on the data";
  if (!isTaken(node)) return text("this {} has no generated form", node.op.name());
  for (const ElementType element : elementsIn(node)) {
    if (!isGenerated(element)) return text("{} has no generated form", nameOf(element));
  }
  return {};
}

bool isUpdate(const Node& node) {
  return isOneOf<UpdateSlice, DynamicUpdateSlice, ScatterTuples, ScatterElements>(node);
}

Dim workOf(const Node& node) {
  if (!node.regions.empty() || node.results.empty() || isView(node) ||
      isOneOf<Constant, Unfilled>(node))
    return 0;
  if (isOneOf<UpdateSlice, DynamicUpdateSlice>(node)) return node.operand(1).count();
  if (isOneOf<ScatterTuples, ScatterElements>(node)) return node.operand(2).count();
  if (isOneOf<Reduce, ArgReduce>(node)) return node.operand(0).count();
  const Dim count = node.result().count();
  if (isOneOf<MatMul, Factorize, TriangularSolve>(node)) return count * node.operand(0).dim(-1) * 2;
  // The tuned kernels of these make fewer passes.
  return isOneOf<Cumulative, Softmax, Norm>(node) ? count * 16 : count;
}

LoopVerdict judgeLoop(const Node& loop) {
  constexpr int64_t kMostSteps = 1500;
  constexpr int64_t kWorthCutting = 4096;
  constexpr int64_t kFewestItems = 64;
  LoopVerdict verdict{obstacleIn(loop)};
  std::string tooLarge;
  int64_t steps = 0;
  int64_t mostWork = 0;
  std::unordered_set<Dim, DimHash> bounded;
  forEachNode(*loop.regions.front(), [&](const Node& node) {
    if (!verdict.obstacle.empty()) return;
    if (const std::string obstacle = obstacleIn(node); !obstacle.empty()) {
      verdict.obstacle = located(node, obstacle);
      return;
    }
    const Dim work = workOf(node);
    const Program* program = programIn(node);
    steps += program != nullptr ? std::ssize(program->instructions) : work != 0 ? 1 : 0;
    mostWork = std::max(mostWork, work.range().upper);
    if (bounded.insert(work).second)
      verdict.applies = both(verdict.applies, isAtMost(work, kMostWork));
    if (verdict.applies == 0 && tooLarge.empty()) {
      tooLarge =
          located(node, text("this {} is large enough for a kernel of its own", node.op.name()));
    }
  });
  if (verdict.obstacle.empty() && steps > kMostSteps) verdict.obstacle = "its body is too long";
  if (!verdict.obstacle.empty()) return verdict;
  const std::vector<std::optional<ItemAxes>> candidates = itemCandidates(loop);
  if (const int axis = bestItemAxis(candidates); axis >= 0) {
    const ItemAxes& items = *candidates[axis];
    const bool fillsVectors =
        items.prefersItemsLast() && items.items().range().upper >= kFewestItems;
    if (mostWork > kWorthCutting || fillsVectors) return {.itemAxis = axis};
  }
  verdict.obstacle = tooLarge;
  return verdict;
}

bool gainsAlone(const Node& node, bool isInLoop) {
  constexpr int64_t kWorthCompiling = 4096;
  if (!isInLoop && node.result().count().range().upper < kWorthCompiling) return false;
  const auto isVectorized = [](ElementType element) {
    return element == ElementType::Float32 || element == ElementType::Bool;
  };
  const auto isScalar = [](Function function) {
    return function == Function::Power || function == Function::ErfInv;
  };
  if (const auto* step = node.as<Elementwise>()) {
    if (traitsOf(step->function).signature == Signature::Convert) return false;
    return isScalar(step->function) || !std::ranges::all_of(elementsIn(node), isVectorized);
  }
  constexpr size_t kLongProgram = 4;
  const std::vector<Instruction>& instructions = node.as<Fused>()->program.instructions;
  const auto constants =
      std::ranges::count(instructions, Function::Constant, &Instruction::function);
  return instructions.size() - constants >= kLongProgram ||
         std::ranges::any_of(instructions, isScalar, &Instruction::function) ||
         !std::ranges::all_of(elementsIn(node), isVectorized);
}

}  // namespace rlx::compiler::codegen
