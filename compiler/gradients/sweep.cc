#include "compiler/gradients/sweep.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/error.h"
#include "compiler/gradients/loop_shapes.h"
#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler::gradients {

bool Sweep::forward(const Node& node) {
  if (node.parent != current_) return false;
  if (current_->parent != nullptr && effectOf(node) != Effect::None) {
    if (activity_.has(node) && !node.regions.empty()) {
      failWithoutGradient(node,
                          "it draws random numbers or calls the host, inside an If or a loop");
    }
    return true;
  }
  if (!activity_.has(node)) return false;
  if (node.as<Case>() != nullptr) {
    saved_[&node] = saveCase(*this, node);
  } else if (node.as<Loop>() != nullptr) {
    saved_[&node] = saveLoop(*this, node);
  } else {
    return false;
  }
  return true;
}

void Sweep::replay(const Region& region, const Values& arguments, const Values& kept) {
  const Region* outer = std::exchange(current_, &region);
  rewriter_.replace(keptValuesOf(region), kept);
  rewriter_.inlineRegion(region, arguments);
  current_ = outer;
}

void Sweep::backward(const Region& region, Sums& sums) {
  const auto hasGradient = [&](Value result) { return static_cast<bool>(sums.find(result)); };
  for (const auto& node : std::views::reverse(region.nodes)) {
    if (std::ranges::none_of(node->results, hasGradient)) continue;
    builder().setOrigin(
        std::make_shared<Origin>(node->origin->name + ".grad", node->origin->opType));
    try {
      reverse(*node, sums);
    } catch (const CompileError& error) {
      if (error.located()) throw;
      failWithoutGradient(*node, error.what());
    }
  }
}

void Sweep::reverse(const Node& node, Sums& sums) {
  visitPrimitive(node.op, [&]<typename Primitive>(const Primitive& op) {
    if constexpr (std::is_same_v<Primitive, Case>) {
      reverseCase(*this, node, saved_.at(&node), sums);
    } else if constexpr (std::is_same_v<Primitive, Loop>) {
      reverseLoop(*this, node, saved_.at(&node), sums);
    } else if constexpr (UnreachedPrimitives::kHas<Primitive> || LaterPrimitives::kHas<Primitive> ||
                         RefusedPrimitives::kHas<Primitive>) {
      failWithoutRule(node.op.name());
    } else {
      Step step(rewriter_, activity_, sums, node);
      reversePrimitive(step, op);
    }
  });
}

Values keptValuesOf(const Region& region) {
  Values kept;
  for (const auto& node : region.nodes) {
    if (effectOf(*node) == Effect::None) continue;
    const auto isSizedInside = [&](Value result) { return needsRegion(result.shape(), region); };
    if (std::ranges::any_of(node->results, isSizedInside)) {
      failWithoutGradient(*node,
                          "its result must be saved, but only its If or loop knows the size");
    }
    kept.insert(kept.end(), node->results.begin(), node->results.end());
  }
  return kept;
}

void failWithoutGradient(const Node& node, std::string_view reason) {
  throw CompileError(text("{}: it has no gradient: {}\n"
                          "  leave what it is computed from out of --wrt",
                          node.origin->text(), reason),
                     true);
}

}  // namespace rlx::compiler::gradients
