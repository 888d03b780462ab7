#include "compiler/generation/steady_keys.h"

#include <unordered_set>
#include <utility>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/reduction.h"

namespace rlx::compiler {
namespace {

bool isOneUnknown(Value value) {
  return value.count() == 1 && constantOf(value) == nullptr;
}

bool decidesForAll(const Node& node) {
  if (node.as<Case>() != nullptr || node.as<DynamicQuantize>() != nullptr) return true;
  const auto* step = node.as<Elementwise>();
  if (step == nullptr || !isOneUnknown(node.operand(0))) return false;
  return step->function == Function::Select ||
         (step->function == Function::Cast && !isFloat(node.operand(0).element()) &&
          isFloat(step->element));
}

}  // namespace

bool dependOnWholeText(Values caches) {
  std::unordered_set<const Node*> seen;
  Values pending = std::move(caches);
  while (!pending.empty()) {
    const Node* node = pending.back().producer();
    pending.pop_back();
    // A mask may well be made from the whole length, and a layer's keys are among the caches.
    if (node == nullptr || node->as<Softmax>() != nullptr || !seen.insert(node).second) continue;
    if (decidesForAll(*node)) return true;
    forEachUsedValue(*node, [&](Value used) { pending.push_back(used); });
  }
  return false;
}

}  // namespace rlx::compiler
