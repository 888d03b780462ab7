#include <algorithm>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

/// A smaller product costs no more than storing its factors.
constexpr int64_t kLeastSide = 8;
/// The factors of a trip may take this many times the memory of the rows that it has anyway.
constexpr int64_t kMostGrowth = 4;

/// A term of a carry's sum: left[..., rows, depth] times right[..., depth, columns].
struct Product {
  int carry;
  Value left;
  Value right;
  std::vector<const Node*> views;  ///< From the sum back to the product.
};

/// For each addition that is dropped, its other operand.
using Bypasses = std::unordered_map<const Node*, Value>;

Dim bytesOf(Value value) {
  return value.count() * elementSize(value.element());
}

/// The node that makes the one use of `value`, or null.
const Node* onlyUser(const Uses& uses, Value value) {
  return uses.users(value).size() == 1 ? uses.soleUser(value) : nullptr;
}

std::optional<Product> productOf(const Uses& uses, const Region& body, Value term) {
  Product product{};
  const Node* node = nullptr;
  while (true) {
    node = term.producer();
    if (node == nullptr || node->parent != &body || onlyUser(uses, term) == nullptr) return {};
    if (node->as<Reshape>() == nullptr && node->as<Transpose>() == nullptr) break;
    product.views.push_back(node);
    term = node->operand(0);
  }
  if (node->operands.size() != 2 || term.rank() < 2) return {};
  product.left = node->operand(0);
  product.right = node->operand(1);
  if (appliedBy(term, Function::Multiply) != nullptr) {
    if (product.left.dim(-1) != 1) std::swap(product.left, product.right);
    if (product.left.dim(-1) != 1 || product.right.dim(-2) != 1) return {};
  } else if (node->as<MatMul>() == nullptr) {
    return {};
  }
  const bool isLarge =
      term.dim(-2).range().lower >= kLeastSide && term.dim(-1).range().lower >= kLeastSide;
  const bool isOneMatrix = term.count() == term.dim(-2) * term.dim(-1);
  return isLarge && isOneMatrix ? std::optional(product) : std::nullopt;
}

/// The additions from a carry's parameter to its next value, if nothing else sees any of the sums.
std::vector<const Node*> additionsTo(const Uses& uses, const Region& body, int carry) {
  std::vector<const Node*> additions;
  Value sum = body.parameters[1 + carry];
  while (const Node* user = onlyUser(uses, sum)) {
    if (user->results.size() != 1 || appliedBy(user->result(), Function::Add) == nullptr ||
        user->operand(0).shape() != user->operand(1).shape()) {
      return {};
    }
    additions.push_back(user);
    sum = user->result();
  }
  if (additions.empty() || sum != body.results[carry]) return {};
  bool isSeen = !uses.users(sum).empty() || std::ranges::count(body.results, sum) != 1;
  forEachNode(body, [&](const Node& inner) {
    for (const auto& region : inner.regions) {
      isSeen = isSeen || std::ranges::count(region->results, sum) > 0;
    }
  });
  return isSeen ? std::vector<const Node*>() : additions;
}

std::vector<Product> findProducts(const Uses& uses, const Node& node, Bypasses& bypasses) {
  const Loop& op = *node.as<Loop>();
  const Region& body = *node.regions.front();
  Dim room = 0;
  for (const Value row : std::span(body.parameters).subspan(1 + op.carryCount)) {
    room = room + bytesOf(row) * kMostGrowth;
  }
  for (const Value row : std::span(body.results).subspan(op.carryCount)) {
    room = room + bytesOf(row) * kMostGrowth;
  }
  std::vector<Product> products;
  for (int carry = 0; carry < op.carryCount; ++carry) {
    Value sum = body.parameters[1 + carry];
    if ((sum.element() != ElementType::Float32 && sum.element() != ElementType::Float64) ||
        sum.count().range().lower < kLeastSide * kLeastSide) {
      continue;
    }
    for (const Node* addition : additionsTo(uses, body, carry)) {
      const Value term = addition->operand(addition->operand(0) == sum ? 1 : 0);
      std::optional<Product> product = productOf(uses, body, term);
      const Dim bytes = product ? bytesOf(product->left) + bytesOf(product->right) : 0;
      if (product && isAtMost(bytes, room) == 1) {
        room = room - bytes;
        product->carry = carry;
        products.push_back(*product);
        bypasses[addition] = sum;
      }
      sum = addition->result();
    }
  }
  return products;
}

/// Each stack has [depth, side] rows, so that the trips join the depth.
Value sumOverTrips(Builder& b, const Product& product, Value lefts, Value rights) {
  const Value sum = matMul(b, transpose(b, flatten(b, lefts, 2), {1, 0}), flatten(b, rights, 2));
  if (product.views.empty()) return sum;
  Value viewed = reshape(b, sum, product.views.back()->operand(0).shape());
  for (const Node* view : std::views::reverse(product.views)) viewed = b.add(view->op, {viewed});
  return viewed;
}

void emit(Rewriter& rewriter, const Node& node, const std::vector<Product>& products) {
  const Loop& op = *node.as<Loop>();
  Builder& b = rewriter.builder();
  const Values operands = rewriter.mapped(node.operands);
  const auto firstScanned = operands.begin() + op.carryCount;
  const LoopInputs inputs{.maxTrips = op.maxTrips,
                          .carries = {operands.begin(), firstScanned},
                          .scanned = {firstScanned, operands.end()},
                          .reversedInputs = op.reversedInputs,
                          .reversedStacks = op.reversedStacks};
  const auto asMatrix = [&](Value old) {
    return reshape(b, rewriter.mapped(old), {old.dim(-2), old.dim(-1)});
  };
  // A transpose would hide that a row or a column is already in order.
  const auto transposed = [&](Value x) {
    return x.dim(1) == 1 ? reshape(b, x, {1, x.dim(0)}) : transpose(b, x, {1, 0});
  };
  Values results = buildLoop(b, inputs, [&](Value trip, const Values& carries, const Values& rows) {
    Values arguments = {trip};
    arguments.insert(arguments.end(), carries.begin(), carries.end());
    arguments.insert(arguments.end(), rows.begin(), rows.end());
    Values next = rewriter.inlineRegion(*node.regions.front(), arguments);
    for (const Product& product : products) {
      next.push_back(transposed(asMatrix(product.left)));
      next.push_back(asMatrix(product.right));
    }
    return next;
  });
  auto factors = results.begin() + std::ssize(node.results);
  for (const Product& product : products) {
    Value& carry = results[product.carry];
    const Value sum = sumOverTrips(b, product, factors[0], factors[1]);
    carry = add(b, carry, reshape(b, sum, carry.shape()));
    factors += 2;
  }
  rewriter.replace(node.results, results);
}

}  // namespace

Graph deferProducts(Graph graph) {
  if (!has<Loop>(graph)) return graph;
  const Uses uses(graph);
  Bypasses bypasses;
  std::unordered_map<const Node*, std::vector<Product>> productsByLoop;
  forEachNode(graph.body(), [&](const Node& node) {
    const auto* op = node.as<Loop>();
    if (op == nullptr || op->conditional || !op->symbols.empty() ||
        definesSymbols(*node.regions.front())) {
      return;
    }
    std::vector<Product> products = findProducts(uses, node, bypasses);
    if (!products.empty()) productsByLoop[&node] = std::move(products);
  });
  if (productsByLoop.empty()) return graph;
  return pruneLoops(Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    if (const auto bypass = bypasses.find(&node); bypass != bypasses.end()) {
      rewriter.replace(node.result(), rewriter.mapped(bypass->second));
      return true;
    }
    const auto products = productsByLoop.find(&node);
    if (products != productsByLoop.end()) emit(rewriter, node, products->second);
    return products != productsByLoop.end();
  }));
}

}  // namespace rlx::compiler
