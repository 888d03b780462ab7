#include <algorithm>

#include "compiler/ir/has_node.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

/// Each round moves work out of one level of loops.
constexpr int kMaxRounds = 4;

class Hoister {
 public:
  bool rewrite(Rewriter& rewriter, const Node& node) {
    if (node.as<Loop>() != nullptr) hoistFrom(rewriter, node);
    return hoisted_.contains(&node);
  }

  bool movedIntoRegion() const { return movedIntoRegion_; }

 private:
  void hoistFrom(Rewriter& rewriter, const Node& loop) {
    const Region& body = *loop.regions.front();
    const LoopExit exit(loop);
    const auto isInvariant = [&](Value value) {
      return !value || value.region() != &body || hoisted_.contains(value.producer());
    };
    for (const auto& node : body.nodes) {
      if (!std::ranges::all_of(node->operands, isInvariant) || !exit.allows(*node) ||
          (node->op.mayFail(*node) && !exit.surelyRuns())) {
        continue;
      }
      rewriter.builder().setOrigin(node->origin);
      rewriter.copy(*node);
      hoisted_.insert(node.get());
      movedIntoRegion_ = movedIntoRegion_ || loop.parent->parent != nullptr;
    }
    rewriter.builder().setOrigin(loop.origin);
  }

  std::unordered_set<const Node*> hoisted_;
  bool movedIntoRegion_ = false;
};

}  // namespace

Graph hoistInvariants(Graph graph) {
  bool mayGain = has<Loop>(graph);
  for (int round = 0; round < kMaxRounds && mayGain; ++round) {
    Hoister hoister;
    graph = Rewriter::rewrite(graph, std::bind_front(&Hoister::rewrite, &hoister));
    mayGain = hoister.movedIntoRegion();
  }
  return graph;
}

}  // namespace rlx::compiler
