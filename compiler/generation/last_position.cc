#include "compiler/generation/last_position.h"

#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// A bias, a scale, a soft cap and casts.
constexpr int kMaxSteps = 8;

class LastRows {
 public:
  LastRows(Builder& b, Dim batch, Dim count) : b_(b), batch_(batch), count_(count) {}

  /// From [batch * count, columns], with the rows on any number of axes, to [batch, columns].
  Value of(Value x, int steps) {
    const Node* node = x.producer();
    if (node == nullptr || steps == 0) return sliced(x);
    if (node->as<Reshape>() != nullptr && hasRows(node->operand(0))) {
      return of(node->operand(0), steps - 1);
    }
    if (node->as<MatMul>() != nullptr && node->operands.size() == 2 && hasRows(node->operand(0))) {
      const Value weights = node->operand(1);
      if (weights.count() != weights.dim(-2) * weights.dim(-1)) return sliced(x);
      const Value rows = withRank(b_, sliced(node->operand(0)), weights.rank());
      return reshape(b_, b_.add(node->op, {rows, weights}), {batch_, x.dim(-1)});
    }
    if (node->as<Elementwise>() == nullptr) return sliced(x);
    Values operands;
    for (const Value operand : node->operands) {
      if (operand.count() == operand.dim(-1)) {
        operands.push_back(reshape(b_, operand, {1, operand.dim(-1)}));
      } else if (hasRows(operand)) {
        operands.push_back(of(operand, steps - 1));
      } else {
        return sliced(x);
      }
    }
    return b_.add(node->op, operands);
  }

 private:
  bool hasRows(Value x) const { return x.rank() >= 2 && x.count() == batch_ * count_ * x.dim(-1); }

  Value sliced(Value x) {
    const Value rows = reshape(b_, x, {batch_, count_, x.dim(-1)});
    return squeeze(b_, sliceAxis(b_, rows, 1, count_ - 1, 1), 1);
  }

  Builder& b_;
  Dim batch_;
  Dim count_;
};

}  // namespace

Value lastPosition(Builder& b, Value logits) {
  const Dim count = logits.dim(1);
  b.require(isLess(0, count), "the model gives no logits");
  return LastRows(b, logits.dim(0), count).of(logits, count == 1 ? 0 : kMaxSteps);
}

}  // namespace rlx::compiler
