// Settles where a float16 model rounds. See ir/float16.h.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/ir/float16.h"
#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify/passes.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

bool usesFloat16(const Graph& graph) {
  return hasNode(graph, [](const Node& node) {
    return hasFloat16(node.results) || hasFloat16(node.operands);
  });
}

bool makePlainCast(Rewriter& rewriter, const Node& node) {
  if (!isRoundedCast(node.op)) return false;
  rewriter.replace(node.result(),
                   cast(rewriter.builder(), rewriter.mapped(node.operand(0)), Float16));
  return true;
}

/// A float16 value is *stored* if it is an input, a weight, rounded on purpose, or made of such
/// elements. It keeps its type until arithmetic reads it. Every other one is *wide*: it is computed
/// as float32, and the rewriter maps it to a cast of that, for what needs the bits.
///
/// A cache is the exception. What is put into it leaves the model as float16 anyway, and widening
/// would convert all of it for each new token.
class Widener {
 public:
  explicit Widener(const Graph& graph) : wide_(graph.valueCount()) {
    for (const Value output : graph.body().results) leaving_.insert(output.id());
    findLeaving(graph.body());
  }

  bool rewrite(Rewriter& rewriter, const Node& node) {
    if (node.as<Loop>() != nullptr) {
      rewriteLoop(rewriter, node);
    } else if (node.as<Case>() != nullptr) {
      rewriteCase(rewriter, node);
    } else if (staysNarrow(node)) {
      return makePlainCast(rewriter, node);
    } else {
      Values operands;
      for (const Value operand : node.operands) operands.push_back(widened(rewriter, operand));
      // A reduction widens by itself, which saves a pass over memory.
      if (node.as<Reduce>() != nullptr && rewriter.uses().soleUser(node.operand(0)) == &node) {
        operands[0] = asItIs(rewriter, node.operand(0));
      }
      define(rewriter, node.results, rewriter.builder().addNode(inFloat32(node.op), operands));
    }
    return true;
  }

 private:
  /// Marks the values that become an output whole.
  void findLeaving(const Region& region) {
    for (const auto& node : std::views::reverse(region.nodes)) {
      for (const Value result : node->results) {
        if (!leaving_.contains(result.id())) continue;
        if (node->as<Reshape>() != nullptr || node->as<Concat>() != nullptr) {
          for (const Value operand : node->operands) leaving_.insert(operand.id());
        }
        for (const auto& branch : node->regions) {
          if (node->as<Case>() == nullptr || !branch->failure.empty()) continue;
          leaving_.insert(branch->results[result.position()].id());
        }
      }
      for (const auto& nested : node->regions) findLeaving(*nested);
    }
  }

  bool isWide(Value old) const { return old && wide_[old.id()]; }

  bool staysNarrow(const Node& node) const {
    if (!hasFloat16(node.operands) && !hasFloat16(node.results)) return true;
    if (node.operands.empty() || isRoundedCast(node.op) || readsBits(node.op)) return true;
    if (!isExactOnFloat16(node.op, node.operands)) return false;
    const Value first = node.operand(0);
    const bool extendsCache = node.op.axes(node.operands).of(0).isMoved && !isWide(first) &&
                              constantOf(first) == nullptr && leaving_.contains(node.result().id());
    return extendsCache ||
           std::ranges::none_of(node.operands, [&](Value old) { return isWide(old); });
  }

  Value asItIs(const Rewriter& rewriter, Value old) const {
    return isWide(old) ? wide_[old.id()] : rewriter.mapped(old);
  }

  Value widened(Rewriter& rewriter, Value old) const {
    const Value value = asItIs(rewriter, old);
    return value && value.element() == Float16 ? cast(rewriter.builder(), value, Float32) : value;
  }

  /// Each of `values` has the old one's type, or is wide.
  void define(Rewriter& rewriter, const Values& olds, const Values& values) {
    Builder& b = rewriter.builder();
    for (size_t index = 0; index < olds.size(); ++index) {
      const Value old = olds[index];
      const Value value = reshape(b, values[index], old.shape());
      if (value.element() != old.element()) wide_[old.id()] = value;
      rewriter.replace(old, cast(b, value, old.element()));
    }
  }

  void rewriteCase(Rewriter& rewriter, const Node& node) {
    Builder& b = rewriter.builder();
    const auto onlyLeaves = [&](Value result) {
      return leaving_.contains(result.id()) && rewriter.uses().users(result).empty();
    };
    Regions regions;
    for (const auto& branch : node.regions) {
      regions.push_back(b.buildRegion({}, [&](const Values& /*parameters*/) {
        Values results = rewriter.inlineRegion(*branch, {});
        for (size_t index = 0; index < results.size(); ++index) {
          if (onlyLeaves(node.results[index])) continue;
          results[index] = widened(rewriter, branch->results[index]);
        }
        return results;
      }));
      regions.back()->failure = branch->failure;
    }
    const Value index = rewriter.mapped(node.operand(0));
    define(rewriter, node.results, b.addNode(node.op, {index}, std::move(regions)));
  }

  /// Whether a carry is a cache, which each trip extends and reads, or is stored and never changes.
  bool carriesNarrow(const Uses& uses, const Node& loop, int carry) const {
    const Region& body = *loop.regions.front();
    const Value current = body.parameters[1 + carry];
    const Value next = body.results[carry];
    if (next == current) return !isWide(loop.operand(carry));
    return producedBy<Concat>(next) != nullptr && next.producer()->operand(0) == current &&
           !uses.users(next).empty();
  }

  void rewriteLoop(Rewriter& rewriter, const Node& node) {
    Builder& b = rewriter.builder();
    const Region& body = *node.regions.front();
    const int carries = node.as<Loop>()->carryCount;
    Values operands;
    Types parameters = typesOf(body.parameters);
    for (int index = 0; index < std::ssize(node.operands); ++index) {
      const Value old = node.operand(index);
      if (index >= carries) {
        operands.push_back(asItIs(rewriter, old));
      } else if (carriesNarrow(rewriter.uses(), node, index)) {
        operands.push_back(rewriter.mapped(old));
        leaving_.insert(body.results[index].id());
      } else {
        operands.push_back(widened(rewriter, old));
      }
      parameters[1 + index].element = operands.back().element();
    }
    Regions regions;
    regions.push_back(b.buildRegion(parameters, [&](const Values& values) {
      define(rewriter, body.parameters, values);
      rewriter.rewriteNodes(body);
      Values results;
      for (const Value old : body.results) results.push_back(asItIs(rewriter, old));
      for (int carry = 0; carry < carries; ++carry) {
        results[carry] = cast(b, results[carry], operands[carry].element());
      }
      return results;
    }));
    define(rewriter, node.results, b.addNode(node.op, operands, std::move(regions)));
  }

  Values wide_;  ///< By the old value's id.
  std::unordered_set<uint32_t> leaving_;
};

}  // namespace

Graph keepFloat32(Graph graph) {
  if (!usesFloat16(graph)) return graph;
  Widener widener(graph);
  return Rewriter::rewrite(graph, std::bind_front(&Widener::rewrite, &widener));
}

Graph roundEachNode(Graph graph) {
  return usesFloat16(graph) ? Rewriter::rewrite(graph, makePlainCast) : std::move(graph);
}

}  // namespace rlx::compiler
