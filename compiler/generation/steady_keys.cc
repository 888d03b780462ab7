#include "compiler/generation/steady_keys.h"

#include <unordered_set>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {
namespace {

bool isOneUnknown(Value value) {
  return value.count() == 1 && constantOf(value) == nullptr;
}

bool decidesForAll(const Node& node) {
  if (node.as<Case>() != nullptr) return true;
  const auto* step = node.as<Elementwise>();
  if (step == nullptr || !isOneUnknown(node.operand(0))) return false;
  return step->function == Function::Select ||
         (step->function == Function::Cast && !isFloat(node.operand(0).element()) &&
          isFloat(step->element));
}

}  // namespace

bool dependOnWholeLength(Value keys) {
  std::unordered_set<const Node*> seen;
  Values pending = {keys};
  while (!pending.empty()) {
    const Node* node = pending.back().producer();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (decidesForAll(*node)) return true;
    forEachUsedValue(*node, [&](Value used) { pending.push_back(used); });
  }
  return false;
}

}  // namespace rlx::compiler
