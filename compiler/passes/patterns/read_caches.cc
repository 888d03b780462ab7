#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/cache/cache.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/patterns/passes.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

constexpr int kKeyAxis = 2;

/// The slots of a part that attention could read where it lies; otherwise null.
Value slotsOf(Value part) {
  const auto* op = producedBy<CachePart>(part);
  const bool suits =
      op != nullptr && op->axis == kKeyAxis && op->element == sourceOf(part).element();
  return suits ? part.producer()->operand(1) : Value();
}

bool attendInPlace(Rewriter& rewriter, const Node& node) {
  const auto* found = node.as<Attention>();
  const Value slots = found != nullptr ? slotsOf(node.operand(1)) : Value();
  if (!slots || slots != slotsOf(node.operand(2)) || node.operand(0).dim(kKeyAxis) != 1)
    return false;
  Builder& b = rewriter.builder();
  const Dim keys = node.operand(1).dim(kKeyAxis);
  Values operands = rewriter.mapped(node.operands);
  for (const size_t index : {1, 2}) {
    operands[index] =
        sliceAxis(b, rewriter.mapped(sourceOf(node.operand(index))), kKeyAxis, 0, keys);
  }
  operands.push_back(slotsAt(b, rewriter.mapped(slots), 0, keys));
  Attention op = *found;
  op.picksRows = true;
  rewriter.replace(node.result(), b.add(op, operands));
  return true;
}

}  // namespace

Graph readCaches(Graph graph, const Target& target) {
  if (!has<CachePart>(graph)) return graph;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto* part = node.as<CachePart>();
    if (part == nullptr) return target.isCpu() && attendInPlace(rewriter, node);
    rewriter.replace(node.result(),
                     spellOutCachePart(rewriter.builder(), *part, rewriter.mapped(node.operands)));
    return true;
  });
}

}  // namespace rlx::compiler
