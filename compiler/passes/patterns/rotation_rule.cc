#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/function_rules.h"
#include "compiler/passes/patterns/matcher.h"

namespace rlx::compiler {

using namespace match;

Value matchRotation(Rewriter& rewriter, const Node& node) {
  if (node.result().rank() == 0) return {};
  const Uses& uses = rewriter.uses();
  const Variable x;
  const Variable cosine;
  const Variable turned;
  const Variable sine;
  const auto halves = usedOnce(uses, named(turned, made<Concat>(-anything(), anything())));
  const auto spansRows = [&] {
    const Dim length = node.result().dim(-1);
    return producedBy<Concat>(*turned)->axis == turned->rank() - 1 && x->dim(-1) == length &&
           cosine->dim(-1) == length && turned->dim(-1) == length && sine->dim(-1) == length;
  };
  if (!matches(node.result(), usedOnce(uses, x * cosine) + usedOnce(uses, halves * sine),
               spansRows))
    return {};

  Builder& b = rewriter.builder();
  Values sums;
  Dim start = 0;
  for (const Value part : rewriter.mapped(turned->producer()->operands)) {
    const auto halfOf = [&](Value whole) {
      return sliceAxis(b, rewriter.mapped(whole), -1, start, part.dim(-1));
    };
    const Value first = halfOf(*x);
    const Value kept = multiply(b, first, halfOf(*cosine));
    sums.push_back(add(b, kept, multiply(b, part, halfOf(*sine))));
    start = start + part.dim(-1);
  }
  return concat(b, sums, -1);
}

}  // namespace rlx::compiler
