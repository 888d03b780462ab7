#include <algorithm>
#include <unordered_map>

#include "compiler/ir/chain.h"
#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/fusion/passes.h"
#include "kernels/cpu/dense/chain.h"

namespace rlx::compiler {
namespace {

using Links = std::vector<const Node*>;

/// Every band reads all the weights, which should leave it most of a second-level cache.
constexpr int64_t kMostWeights = 40 * 1024;
/// Smaller images stay in that cache anyway.
constexpr int64_t kFewestElements = 96 * 1024;

int64_t weightCount(const Node& link) {
  return link.operand(1).count().constant();
}

bool isUnstrided(const Conv& conv) {
  return std::ranges::count(conv.sliding.strides, 1) == conv.sliding.rank();
}

bool isPadded(const Conv& conv) {
  const Shape none(conv.sliding.rank(), 0);
  return conv.sliding.padBefore != none || conv.sliding.padAfter != none;
}

bool isPointwise(const Node& link) {
  const Conv& conv = *link.as<Conv>();
  return link.operand(1).dim(0) == 1 && link.operand(1).dim(1) == 1 && isUnstrided(conv) &&
         !isPadded(conv);
}

bool isLarge(Value image) {
  const Shape pixels(image.shape().begin() + 1, image.shape().end());
  return image.dim(1) != 1 && product(pixels).range().upper >= kFewestElements;
}

/// Whether the direct kernel is the best for it. Wide products and Winograd's have faster ones.
bool suitsChain(const Node& node) {
  const auto* conv = node.as<Conv>();
  const Tensor* weights = conv != nullptr ? constantOf(node.operand(1)) : nullptr;
  if (weights == nullptr || weights->type() != ElementType::Float32 || weights->rank() != 4 ||
      weights->count() == 0 || weights->count() > kMostWeights) {
    return false;
  }
  if (conv->groups > 1) return true;
  constexpr int64_t kWide = 128;
  constexpr int64_t kWinogradInputs = 16;
  const Extents& shape = weights->shape();
  const bool isWide = shape[3] >= kWide && weights->count() / shape[3] >= kWide;
  return !isWide &&
         !(std::max(shape[0], shape[1]) >= 3 && shape[2] >= kWinogradInputs && isUnstrided(*conv));
}

/// Whether each inner result serves only the next link, and as a residual before the next window.
bool isClosed(const Links& links, const Uses& uses) {
  for (auto link = links.begin(); link + 1 != links.end(); ++link) {
    const Value result = (*link)->result();
    auto expected = std::ssize(uses.users(result)) - 1;
    for (auto later = link + 1; later != links.end() && isPointwise(**later); ++later) {
      if ((*later)->operand(Epilogue::kResidual) == result) --expected;
    }
    if (expected != 0 || uses.isRegionResult(result)) return false;
  }
  return true;
}

/// The convolutions that follow `first`, up to a projection: what that leaves is cheap to store.
Links pathFrom(const Node& first, const Uses& uses) {
  Links links = {&first};
  int64_t weights = weightCount(first);
  while (std::ssize(links) < cpu::kMaxChainLinks) {
    const Node& last = *links.back();
    const Value result = last.result();
    if (links.size() > 1 && isPointwise(last) &&
        isLess(result.dim(-1), last.operand(0).dim(-1)) == 1) {
      break;
    }
    const auto& users = uses.users(result);
    const auto next = std::ranges::find_if(users, [&](const Node* user) {
      return user->parent == first.parent && user->operand(0) == result && suitsChain(*user);
    });
    if (next == users.end()) break;
    weights += weightCount(**next);
    if (weights > kMostWeights) break;
    links.push_back(*next);
  }
  return links;
}

/// Whether a large image would otherwise be written and read again: a result, or a padded copy.
bool gains(const Links& links) {
  const Node& first = *links.front();
  const Conv& conv = *first.as<Conv>();
  return (conv.groups == 1 && isPadded(conv) && isLarge(first.operand(0))) ||
         std::any_of(links.begin() + 1, links.end(),
                     [](const Node* link) { return isLarge(link->operand(0)); });
}

}  // namespace

Graph chainConvolutions(Graph graph) {
  if (!hasNode(graph, suitsChain)) return graph;
  const Uses uses(graph);
  std::unordered_map<const Node*, Links> chainsByLink;
  forEachNode(graph.body(), [&](const Node& node) {
    if (!suitsChain(node) || chainsByLink.contains(&node)) return;
    Links links = pathFrom(node, uses);
    while (!isClosed(links, uses)) links.pop_back();
    if (!gains(links)) return;
    for (const Node* link : links) chainsByLink.emplace(link, links);
  });
  if (chainsByLink.empty()) return graph;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto found = chainsByLink.find(&node);
    if (found == chainsByLink.end()) return false;
    const Links& links = found->second;
    if (&node != links.back()) return true;
    Builder& b = rewriter.builder();
    Regions regions;
    regions.push_back(b.buildRegion({}, [&](const Values& /*none*/) {
      for (const Node* link : links) {
        b.setOrigin(link->origin);
        rewriter.copy(*link);
      }
      return rewriter.mapped(node.results);
    }));
    b.setOrigin(links.front()->origin);
    rewriter.replace(node.results, b.addNode(ConvChain{}, {}, std::move(regions)));
    return true;
  });
}

}  // namespace rlx::compiler
