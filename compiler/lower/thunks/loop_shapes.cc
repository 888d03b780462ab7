#include "compiler/lower/thunks/loop_shapes.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/dims/formulas.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"

namespace rlx::compiler {
namespace {

/// Whether its first part, laid out densely, is the beginning of its result.
bool extendsFirstPart(const Node& node, const Concat& op) {
  Shape first = node.operand(0).shape();
  first[op.axis] = node.result().dim(op.axis);
  return first == node.result().shape() && product(std::span(first).first(op.axis)) == 1;
}

Value baseOf(Value value, const Region& region, Values& extensions);

/// The value that a result of that node extends, or null.
Value extendedBy(Value result, Values& extensions) {
  const Node& node = *result.producer();
  if (const auto* concat = node.as<Concat>()) {
    return extendsFirstPart(node, *concat) ? node.operand(0) : Value();
  }
  const auto index = static_cast<int>(result.position());
  if (const auto* loop = node.as<Loop>()) {
    // That loop places the values of its own body.
    const bool extends =
        index < loop->carryCount && loop->dependsOnRun(result.shape()) && extensionsOf(node, index);
    return extends ? node.operand(index) : Value();
  }
  if (node.as<Case>() == nullptr) return {};
  // A branch that started from an earlier value would write over the end of a later one.
  Value common;
  for (const auto& branch : node.regions) {
    if (!branch->failure.empty()) continue;
    const Value base = baseOf(branch->results[index], *branch, extensions);
    if (!base || (common && base != common)) return {};
    common = base;
  }
  return common;
}

/// The parameter or outer value that `value` extends, or null.
Value baseOf(Value value, const Region& region, Values& extensions) {
  while (value && value.region() == &region && value.producer() != nullptr) {
    extensions.push_back(value);
    value = extendedBy(value, extensions);
  }
  return value;
}

/// Writes the extents of a loop's body as they are on its first trip, with the symbols outside it.
class FirstTrip {
 public:
  explicit FirstTrip(const Node& loop) { enter(loop); }

  /// Empty unless it can be computed without fail.
  std::optional<Dim> valueOf(Dim extent) {
    const auto isUnknown = [&](Dim symbol) { return unknown_.contains(symbol); };
    if (std::ranges::any_of(symbolsOf(extent), isUnknown)) return {};
    try {
      const Dim value = substitution_.apply(extent);
      return mayDivideByZero(value) ? std::nullopt : std::optional(maxOf(value, 0));
    } catch (const CompileError&) {
      return {};
    }
  }

 private:
  /// Gives each of the node's symbols in `declared` the value of the matching extent of `actual`.
  void assign(const Node& node, std::span<const Dim> declared, std::span<const Dim> actual) {
    const Shape symbols = node.op.definedSymbols();
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (std::ranges::count(symbols, declared[axis]) == 0) continue;
      if (const std::optional<Dim> value = valueOf(actual[axis])) {
        substitution_.set(declared[axis], *value);
        unknown_.erase(declared[axis]);
      } else {
        unknown_.insert(declared[axis]);
      }
    }
  }

  void enter(const Node& loop) {
    for (const Dim symbol : loop.op.definedSymbols()) unknown_.insert(symbol);
    for (int carry = 0; carry < loop.as<Loop>()->carryCount; ++carry) {
      assign(loop, loop.results[carry].shape(), loop.operand(carry).shape());
    }
    for (const auto& node : loop.regions.front()->nodes) {
      if (node->as<Loop>() != nullptr) {
        passInnerLoop(*node);
        continue;
      }
      for (const Dim symbol : node->op.definedSymbols()) unknown_.insert(symbol);
    }
  }

  /// A carry's extent is known after it if the first trip leaves that extent as it will stay.
  void passInnerLoop(const Node& loop) {
    enter(loop);
    const Values& given = loop.regions.front()->results;
    const int carryCount = loop.as<Loop>()->carryCount;
    for (size_t stack = carryCount; stack < given.size(); ++stack) {
      assign(loop, std::span(loop.results[stack].shape()).subspan(1), given[stack].shape());
    }
    for (int carry = 0; carry < carryCount; ++carry) {
      const Shape& shape = loop.results[carry].shape();
      assign(loop, shape, given[carry].shape());
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const bool stays = valueOf(given[carry].shape()[axis]) == valueOf(shape[axis]);
        if (!stays && loop.as<Loop>()->dependsOnRun({shape[axis]})) unknown_.insert(shape[axis]);
      }
    }
  }

  Substitution substitution_;
  std::unordered_set<Dim, DimHash> unknown_;
};

}  // namespace

std::optional<Values> extensionsOf(const Node& loop, int carry) {
  const Region& body = *loop.regions.front();
  Values extensions;
  if (baseOf(body.results[carry], body, extensions) != body.parameters[1 + carry]) return {};
  return extensions;
}

std::vector<Shape> emptyStackShapes(const Node& loop) {
  const Loop& op = *loop.as<Loop>();
  std::optional<FirstTrip> first;
  std::vector<Shape> shapes;
  for (size_t stack = 0; stack < op.stackShapes.size(); ++stack) {
    const Value row = loop.regions.front()->results[op.carryCount + stack];
    Shape& shape = shapes.emplace_back(op.stackShapes[stack].size(), 0);
    for (int axis = 0; axis < row.rank(); ++axis) {
      if (!op.dependsOnRun({op.stackShapes[stack][1 + axis]})) continue;
      if (!first) first.emplace(loop);
      shape[1 + axis] = first->valueOf(row.dim(axis)).value_or(0);
    }
  }
  return shapes;
}

}  // namespace rlx::compiler
