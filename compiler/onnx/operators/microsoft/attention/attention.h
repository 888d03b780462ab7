// The attention operators of com.microsoft, as ONNX Runtime's CPU provider computes them.
#pragma once

#include <array>

#include "compiler/onnx/operators/standard/heads.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {

/// Queries, keys and values, as heads.
struct Heads {
  Value q;
  Value k;
  Value v;
};

/// With the node's scale. `bias` may be null.
ScoreRecipe recipeOf(const OnnxNode& node, Value bias);

/// Cuts the last axis into queries, keys and values of these widths, and those into heads.
Heads splitPacked(Builder& b, Value packed, const std::array<Dim, 3>& widths, Dim heads,
                  Dim keyHeads);

/// `positions` broadcasts to [batch, sequence].
Value rotateAt(Builder& b, Value x, Value positions, Value cosines, Value sines, Dim pairs,
               bool pairsNeighbours);

/// Positions are [batch, sequence], or only the first of them all.
Value givenPositions(Builder& b, Value ids, Dim length);

OperatorTable groupedAttentionOperators();
OperatorTable multiHeadOperators();
OperatorTable rotaryOperators();

}  // namespace rlx::compiler
