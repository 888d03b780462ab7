// Finds spelled-out attention in a graph, and changes nothing.
//
// That is a product, a softmax over its last axis and a second product, with any leading axes, in
// float32, float16 or bfloat16. It may have:
// - constant scales on the queries, the keys or the scores, and a tanh cap before any mask;
// - masks that are added or subtracted, a Where that fills with a negative constant, and a floor at
//   the lowest float;
// - the guard Where(IsNaN(p), 0, p) after the softmax;
// - key and value heads that are repeated or broadcast, and heads folded into the batch;
// - transposes between the products that cancel, as JAX has around grouped heads.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"

namespace rlx::compiler {

/// A float mask at or under this leaves nothing of a score that is added to it, not even a NaN.
inline constexpr double kOverwhelmingMask = -1e30;

/// One thing that is done to the scores.
struct ScoreStep {
  enum class Kind : uint8_t {
    Scale,       ///< By `number`, which is positive.
    Tanh,        ///< Once, and before any mask.
    Add,         ///< `operand`.
    Subtract,    ///< `operand`.
    FillWhere,   ///< With `number`, where `operand` is true.
    FillUnless,  ///< With `number`, where `operand` is false.
    AtLeast,     ///< `number`, which is overwhelming.
  };

  Kind kind;
  double number = 0;
  Value operand;
  Shape leading;      ///< The axes before the queries, which `operand` broadcasts to.
  Permutation order;  ///< What `operand` must first be transposed by, if anything.

  bool fills() const { return kind == Kind::FillWhere || kind == Kind::FillUnless; }
  bool masks() const { return kind != Kind::Scale && kind != Kind::Tanh; }
};

struct AttentionPattern {
  const Node* scoring = nullptr;     ///< The MatMul of queries and transposed keys.
  Shape scoringLeading;              ///< The leading axes that its operands broadcast to.
  std::vector<ScoreStep> steps;      ///< In the order that they are applied.
  bool isScoringTransposed = false;  ///< It is that of keys and transposed queries instead.
  bool zeroesNan = false;
  /// The only mask is a fill. Otherwise every fill is overwhelming, and so can be added.
  bool maskReplaces = false;
};

/// `mixing` is a MatMul, perhaps of weights and values. Nothing between the two products may have
/// another user. With `narrow`, casts between that type and float32 are passed over.
std::optional<AttentionPattern> findAttention(const Uses& uses, const Node& mixing,
                                              std::optional<ElementType> narrow);

/// All extents but the last two.
Shape leadingOf(Value matrices);
/// Whether `value` is a reshape that changes only leading axes.
bool regroupsMatrices(Value value);
/// Whether `value` is a cast between `narrow` and float32.
bool changesPrecision(Value value, std::optional<ElementType> narrow);

}  // namespace rlx::compiler
