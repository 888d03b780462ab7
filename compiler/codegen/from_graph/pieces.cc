#include "compiler/codegen/from_graph/pieces.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler::codegen {

std::unordered_set<uint32_t> findDissolved(const Region& region) {
  constexpr int64_t kFewestElements = 256;
  constexpr size_t kMostParts = 3;
  constexpr size_t kMostJoined = 8;
  constexpr size_t kMostRepeatedSteps = 400;
  std::unordered_map<uint32_t, int> uses;
  const auto count = [&](Value value) { ++uses[value.id()]; };
  for (const auto& node : region.nodes) forEachUsedValue(*node, count);
  std::ranges::for_each(region.results, count);

  std::unordered_set<uint32_t> dissolved;
  for (const auto& node : region.nodes) {
    const auto* fused = node->as<Fused>();
    if (fused == nullptr && node->as<Elementwise>() == nullptr) continue;
    const Value result = node->result();
    if (!constantsOf(result.shape()) || result.count().constant() < kFewestElements) continue;
    Values joined;
    for (const Value operand : node->operands) {
      if (producedBy<Concat>(operand) == nullptr || operand.region() != &region) continue;
      const Values& parts = operand.producer()->operands;
      const auto fits = [](Value part) { return constantsOf(part.shape()).has_value(); };
      if (uses[operand.id()] == 1 && operand.shape() == result.shape() &&
          parts.size() <= kMostParts && std::ranges::all_of(parts, fits) &&
          joined.size() < kMostJoined) {
        joined.push_back(operand);
      }
    }
    const size_t steps = 4 + (fused != nullptr ? fused->program.instructions.size() : 1);
    if (piecesOf(result.shape(), joined).size() * steps > kMostRepeatedSteps) continue;
    for (const Value value : joined) dissolved.insert(value.id());
  }
  return dissolved;
}

std::vector<Piece> piecesOf(const Shape& shape, const Values& joined) {
  std::vector<Piece> pieces(1);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    std::set<int64_t> ends = {shape[axis].constant()};
    for (const Value whole : joined) {
      if (producedBy<Concat>(whole)->axis != axis) continue;
      int64_t end = 0;
      for (const Value part : whole.producer()->operands)
        ends.insert(end += part.dim(axis).constant());
    }
    ends.erase(0);
    std::vector<Piece> finer;
    for (const Piece& coarse : pieces) {
      int64_t start = 0;
      for (const int64_t end : ends) {
        Piece& piece = finer.emplace_back(coarse);
        piece.starts.push_back(start);
        piece.extents.push_back(end - start);
        start = end;
      }
    }
    pieces = std::move(finer);
  }
  return pieces;
}

}  // namespace rlx::compiler::codegen
