#include "compiler/passes/loops/loop_analysis.h"

#include <algorithm>

namespace rlx::compiler {

bool definesSymbols(const Region& region) {
  bool found = false;
  forEachNode(region,
              [&](const Node& node) { found = found || !node.op.definedSymbols().empty(); });
  return found;
}

bool isInLoop(const Node& node) {
  // Among nested regions, only a loop's body has parameters.
  for (const Region* region = node.parent; region->parent != nullptr; region = region->parent) {
    if (!region->parameters.empty()) return true;
  }
  return false;
}

LoopExit::LoopExit(const Node& loop) {
  const Loop& op = *loop.as<Loop>();
  surelyRuns_ = !op.conditional && op.maxTrips.range().lower > 0;
  innerSymbols_.insert(op.symbols.begin(), op.symbols.end());
  for (const auto& node : loop.regions.front()->nodes) {
    for (const Dim symbol : node->op.definedSymbols()) innerSymbols_.insert(symbol);
  }
}

bool LoopExit::knows(Dim dim) const {
  return std::ranges::none_of(symbolsOf(dim),
                              [&](Dim symbol) { return innerSymbols_.contains(symbol); });
}

bool LoopExit::allows(const Node& node) const {
  if (node.op.effect() != Effect::None || !node.regions.empty()) return false;
  bool needsLoop = false;
  forEachUsedSymbol(node,
                    [&](Dim symbol) { needsLoop = needsLoop || innerSymbols_.contains(symbol); });
  if (needsLoop) return false;
  TypeRule rule(node.operands, {});
  node.op.infer(rule);
  return surelyRuns_ || rule.requirements().empty();
}

}  // namespace rlx::compiler
