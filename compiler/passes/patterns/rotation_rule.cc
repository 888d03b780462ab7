#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/function_rules.h"

namespace rlx::compiler {
namespace {

/// The node that made `value`, if it is a product that serves only `user` and whose factors span
/// the last axis.
const Node* rowProduct(const Uses& uses, Value value, const Node& user) {
  const Node* product = appliedBy(value, Function::Multiply);
  if (product == nullptr || uses.soleUser(value) != &user) return nullptr;
  const Dim length = user.result().dim(-1);
  const bool spans =
      product->operands[0].dim(-1) == length && product->operands[1].dim(-1) == length;
  return spans ? product : nullptr;
}

bool isTurnedHalves(const Uses& uses, Value value) {
  const auto* joined = producedBy<Concat>(value);
  return joined != nullptr && joined->axis == value.rank() - 1 &&
         value.producer()->operands.size() == 2 && uses.soleUser(value) != nullptr &&
         appliedBy(value.producer()->operands[0], Function::Negate) != nullptr;
}

Value rotateByHalves(Rewriter& rewriter, const Node& straight, Value turned, Value sine) {
  Builder& b = rewriter.builder();
  Values halves;
  Dim start = 0;
  for (const Value part : rewriter.mapped(turned.producer()->operands)) {
    const auto halfOf = [&](Value whole) {
      return sliceAxis(b, rewriter.mapped(whole), -1, start, part.dim(-1));
    };
    const Value first = halfOf(straight.operands[0]);
    const Value kept = multiply(b, first, halfOf(straight.operands[1]));
    halves.push_back(add(b, kept, multiply(b, part, halfOf(sine))));
    start = start + part.dim(-1);
  }
  return concat(b, halves, -1);
}

}  // namespace

Value matchRotation(Rewriter& rewriter, const Node& node) {
  if (appliedBy(node.result(), Function::Add) == nullptr || node.result().rank() == 0) return {};
  const Uses& uses = rewriter.uses();
  for (const size_t side : {0, 1}) {
    const Node* straight = rowProduct(uses, node.operands[side], node);
    const Node* crossed = rowProduct(uses, node.operands[1 - side], node);
    if (straight == nullptr || crossed == nullptr) return {};
    for (const size_t factor : {0, 1}) {
      const Value turned = crossed->operands[factor];
      if (isTurnedHalves(uses, turned)) {
        return rotateByHalves(rewriter, *straight, turned, crossed->operands[1 - factor]);
      }
    }
  }
  return {};
}

}  // namespace rlx::compiler
