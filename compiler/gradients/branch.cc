// The gradient of a Case is a Case on the same index. Each branch is run again, and adds to the
// sums of the outer values that the branches use.
#include "compiler/gradients/sweep.h"
#include "compiler/ir/ops/control.h"

namespace rlx::compiler::gradients {

Values saveCase(Sweep& sweep, const Node& node) {
  Rewriter& rewriter = sweep.rewriter();
  Builder& b = sweep.builder();
  Values kept;
  for (const auto& branch : node.regions) {
    for (const Value value : keptValuesOf(*branch)) kept.push_back(value);
  }
  Case op = *node.as<Case>();
  for (const Value value : kept) op.shapes.push_back(value.shape());

  Regions branches;
  for (const auto& branch : node.regions) {
    const auto body = [&](const Values& /*parameters*/) {
      Values results = rewriter.inlineRegion(*branch, {});
      for (const Value value : kept) {
        const bool isOwn = value.region() == branch.get();
        results.push_back(isOwn ? rewriter.mapped(value) : filledLike(b, 0, value));
      }
      return results;
    };
    branches.push_back(branch->failure.empty() ? b.buildRegion({}, body)
                                               : failingRegion(b, branch->failure));
  }
  const Values results = b.addNode(op, rewriter.mapped(node.operands), std::move(branches));
  rewriter.replace(node.results, results);
  return {results.begin() + std::ssize(node.results), results.end()};
}

void reverseCase(Sweep& sweep, const Node& node, const Values& saved, Sums& sums) {
  Builder& b = sweep.builder();
  const Values captured = sweep.activity().capturedBy(node);
  auto nextSaved = saved.begin();
  Regions branches;
  for (const auto& branch : node.regions) {
    const auto firstSaved = nextSaved;
    nextSaved += std::ssize(keptValuesOf(*branch));
    const auto body = [&](const Values& /*parameters*/) {
      sweep.replay(*branch, {}, {firstSaved, nextSaved});
      Sums inner = sums;
      for (size_t index = 0; index < node.results.size(); ++index) {
        if (const Value sum = sums.find(node.results[index]))
          inner.add(branch->results[index], sum);
      }
      sweep.backward(*branch, inner);
      return inner.of(captured);
    };
    branches.push_back(branch->failure.empty() ? b.buildRegion({}, body)
                                               : failingRegion(b, branch->failure));
  }
  sums.set(captured, buildCase(b, sweep.rewriter().mapped(node.operand(0)), std::move(branches)));
}

}  // namespace rlx::compiler::gradients
