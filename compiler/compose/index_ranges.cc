#include "compiler/compose/index_ranges.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "compiler/error.h"
#include "compiler/ir/dims/formulas.h"
#include "compiler/ir/dims/polynomial.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/elementwise_dims.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr int kMaxDepth = 64;
constexpr int64_t kMaxSearchedElements = int64_t{1} << 20;
constexpr size_t kMaxNarrowDims = 16;

template <typename T>
Bounds boundsOfType() {
  return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

/// Empty for a type of whose values nothing is worked out.
std::optional<Bounds> boundsOfType(ElementType element) {
  switch (element) {
    case ElementType::Bool: return Bounds{0, 1};
    case ElementType::Int8: return boundsOfType<int8_t>();
    case ElementType::Uint8: return boundsOfType<uint8_t>();
    case ElementType::Int16: return boundsOfType<int16_t>();
    case ElementType::Uint16: return boundsOfType<uint16_t>();
    case ElementType::Int32: return boundsOfType<int32_t>();
    case ElementType::Uint32: return boundsOfType<uint32_t>();
    case ElementType::Int64: return boundsOfType<int64_t>();
    default: return {};
  }
}

/// The same number wherever that is positive, without what only keeps it from being negative.
Dim wherePositive(Dim count) {
  const Atom* greater = asAtom(count, AtomKind::Max);
  if (greater != nullptr && greater->arguments[1] == 0) return wherePositive(greater->arguments[0]);
  const Atom* choice = asAtom(count, AtomKind::Select);
  if (choice != nullptr && choice->arguments[2] == 0) return wherePositive(choice->arguments[1]);
  return count;
}

Bounds shortened(const Bounds& bounds) {
  return {isUnwieldy(bounds.lowest) ? bounds.lowest.range().lower : bounds.lowest,
          isUnwieldy(bounds.highest) ? bounds.highest.range().upper : bounds.highest};
}

Bounds hull(const Bounds& a, const Bounds& b) {
  return shortened({minOf(a.lowest, b.lowest), maxOf(a.highest, b.highest)});
}

bool isNatural(const Bounds& x) {
  return isAtMost(0, x.lowest) == 1;
}

std::optional<Bounds> scaled(const Bounds& x, Dim factor) {
  if (isAtMost(0, factor) == 1) return Bounds{x.lowest * factor, x.highest * factor};
  if (isAtMost(factor, 0) == 1) return Bounds{x.highest * factor, x.lowest * factor};
  return {};
}

std::optional<Bounds> boundsOfProduct(const Bounds& x, const Bounds& y) {
  if (y.lowest == y.highest) return scaled(x, y.lowest);
  if (x.lowest == x.highest) return scaled(y, x.lowest);
  if (!isNatural(x) || !isNatural(y)) return {};
  return Bounds{x.lowest * y.lowest, x.highest * y.highest};
}

/// As if no type limited the result. Throws CompileError where a bound overflows.
std::optional<Bounds> boundsOfArithmetic(Function function, const std::vector<Bounds>& operands) {
  const Bounds& x = operands.front();
  const Bounds& y = operands.back();
  switch (function) {
    case Function::Cast: return x;
    case Function::Negate: return scaled(x, -1);
    case Function::Add: return Bounds{x.lowest + y.lowest, x.highest + y.highest};
    case Function::Subtract: return Bounds{x.lowest - y.highest, x.highest - y.lowest};
    case Function::Multiply: return boundsOfProduct(x, y);
    case Function::Divide:
      if (!isNatural(x) || y.lowest != y.highest || y.lowest.range().lower < 1) return {};
      return Bounds{floorDivide(x.lowest, y.lowest), floorDivide(x.highest, y.lowest)};
    case Function::Remainder:
    case Function::Modulo:
      if (isLess(0, y.lowest) != 1) return {};
      return Bounds{function == Function::Modulo || isNatural(x) ? 0 : 1 - y.highest,
                    y.highest - 1};
    case Function::And:
      if (!isNatural(x) && !isNatural(y)) return {};
      if (isNatural(x) && isNatural(y)) return Bounds{0, minOf(x.highest, y.highest)};
      return Bounds{0, isNatural(x) ? x.highest : y.highest};
    default: return {};
  }
}

Bounds truth(Dim isAlways, Dim isNever) {
  return {isAlways == 1 ? 1 : 0, isNever == 1 && isAlways != 1 ? 0 : 1};
}

Bounds boundsOfEquality(const Bounds& x, const Bounds& y) {
  const bool isSame = x.lowest == x.highest && y.lowest == y.highest && x.lowest == y.lowest;
  const bool isApart = isLess(x.highest, y.lowest) == 1 || isLess(y.highest, x.lowest) == 1;
  return truth(isSame ? 1 : 0, isApart ? 1 : 0);
}

/// Of a function whose result is a bool.
std::optional<Bounds> boundsOfLogic(Function function, const std::vector<Bounds>& operands) {
  const Bounds& x = operands.front();
  const Bounds& y = operands.back();
  const auto negated = [](const Bounds& z) { return Bounds{1 - z.highest, 1 - z.lowest}; };
  switch (function) {
    case Function::Less: return truth(isLess(x.highest, y.lowest), isAtMost(y.highest, x.lowest));
    case Function::LessOrEqual:
      return truth(isAtMost(x.highest, y.lowest), isLess(y.highest, x.lowest));
    case Function::Equal: return boundsOfEquality(x, y);
    case Function::Xor: return negated(boundsOfEquality(x, y));
    case Function::Cast: return negated(boundsOfEquality(x, {0, 0}));
    case Function::Not: return negated(x);
    case Function::And: return Bounds{minOf(x.lowest, y.lowest), minOf(x.highest, y.highest)};
    case Function::Or: return Bounds{maxOf(x.lowest, y.lowest), maxOf(x.highest, y.highest)};
    default: return {};
  }
}

std::optional<Bounds> boundsOfConstant(const Tensor& tensor) {
  const Tensor distinct = tensor.withoutRepeats();
  if (distinct.count() == 0 || distinct.count() > kMaxSearchedElements) return {};
  const auto [lowest, highest] = std::ranges::minmax(distinct.integers());
  return Bounds{lowest, highest};
}

bool isIndex(Value value) {
  return value.count() == 1 &&
         (value.element() == ElementType::Int32 || value.element() == ElementType::Int64);
}

Linear scaled(const Linear& x, Dim factor) {
  return {factor == 0 ? Value() : x.variable, x.scale * factor, x.offset * factor};
}

std::optional<Linear> sum(const Linear& x, const Linear& y) {
  if (x.variable && y.variable && x.variable != y.variable) return {};
  const Dim scale = x.scale + y.scale;
  const Value variable = x.variable ? x.variable : y.variable;
  return Linear{scale == 0 ? Value() : variable, scale, x.offset + y.offset};
}

}  // namespace

bool isModest(Dim dim) {
  constexpr int64_t kMost = int64_t{1} << 56;
  return dim.range().lower >= -kMost && dim.range().upper <= kMost && !isUnwieldy(dim);
}

IndexRanges::IndexRanges(const Graph& checked) {
  for (const auto& node : checked.body().nodes) {
    const auto* check = node->as<Check>();
    if (check == nullptr || check->requirement.arguments.size() != 1) continue;
    const Dim dim = check->requirement.arguments.front();
    if (check->requirement.condition == fitsInt32(dim)) narrowDims_.push_back(dim);
    if (narrowDims_.size() == kMaxNarrowDims) break;
  }
}

void IndexRanges::assumeTrip(Value trip, Dim maxTrips) {
  const Dim trips = wherePositive(maxTrips);
  assume(trip, {0, trips.range().upper < 1 ? 0 : trips - 1});
}

bool IndexRanges::fits(const Bounds& bounds, ElementType element) const {
  const std::optional<Bounds> type = boundsOfType(element);
  // The range of a formula ends at those of int64 even where its value doesn't.
  const auto isBounded = [](Dim dim) {
    return dim.isConstant() ||
           (dim.range().lower > kNoLowerBound && dim.range().upper < kNoUpperBound);
  };
  if (!type || !isBounded(bounds.lowest) || !isBounded(bounds.highest)) return false;
  if (bounds.isWithin(type->lowest, type->highest)) return true;
  return element == ElementType::Int32 && std::ranges::any_of(narrowDims_, [&](Dim narrow) {
           return bounds.isWithin(type->lowest, narrow);
         });
}

Bounds IndexRanges::boundsOf(Value value, int depth) {
  const std::optional<Bounds> type = boundsOfType(value.element());
  if (!type) return {};
  if (const auto known = bounds_.find(value.id()); known != bounds_.end()) return known->second;
  const Node* node = value.producer();
  if (node == nullptr || node->results.size() != 1 || depth == kMaxDepth) return *type;
  const Bounds bounds = shortened(boundsOfResult(*node, depth + 1).value_or(*type));
  assume(value, bounds);
  return bounds;
}

std::optional<Bounds> IndexRanges::boundsOfResult(const Node& node, int depth) {
  if (const auto* stored = node.as<Constant>()) return boundsOfConstant(stored->tensor);
  if (const auto* counting = node.as<Iota>()) return Bounds{0, counting->length - 1};
  if (const auto* best = node.as<ArgReduce>()) {
    return Bounds{0, maxOf(node.operand(0).dim(best->axis) - 1, 0)};
  }
  if (node.as<Elementwise>() != nullptr) return boundsOfFunction(node, depth);

  std::optional<Bounds> all;
  const auto include = [&](const Bounds& part) { all = all ? hull(*all, part) : part; };
  if (const auto* dims = node.as<DimValues>()) {
    for (const Dim dim : dims->values) include({dim, dim});
    return all;
  }
  const Axes axes = node.op.axes(node.operands);
  for (size_t index = 0; index < node.operands.size(); ++index) {
    if (node.operand(index) && axes.of(index).isMoved)
      include(boundsOf(node.operand(index), depth));
  }
  return all;
}

std::optional<Bounds> IndexRanges::boundsOfFunction(const Node& node, int depth) {
  const auto [function, element] = *node.as<Elementwise>();
  std::vector<Bounds> operands;
  for (const Value operand : node.operands) {
    if (!boundsOfType(operand.element())) return {};
    operands.push_back(boundsOf(operand, depth));
  }
  const Bounds& x = operands.front();
  const Bounds& y = operands.back();
  if (function == Function::Select) {
    if (x.lowest == 1 || x.highest == 0) return x.lowest == 1 ? operands[1] : operands[2];
    return hull(operands[1], operands[2]);
  }
  if (function == Function::Min) {
    return Bounds{minOf(x.lowest, y.lowest), minOf(x.highest, y.highest)};
  }
  if (function == Function::Max) {
    return Bounds{maxOf(x.lowest, y.lowest), maxOf(x.highest, y.highest)};
  }
  if (element == ElementType::Bool) return boundsOfLogic(function, operands);
  try {
    const std::optional<Bounds> exact = boundsOfArithmetic(function, operands);
    return exact && fits(*exact, element) ? exact : std::nullopt;
  } catch (const CompileError&) {
    return {};  // So the arithmetic may wrap.
  }
}

std::optional<Bounds> IndexRanges::boundsOf(const Linear& linear) {
  if (!linear.variable) return Bounds{linear.offset, linear.offset};
  try {
    const std::optional<Bounds> term = scaled(boundsOf(linear.variable), linear.scale);
    if (!term) return {};
    return Bounds{term->lowest + linear.offset, term->highest + linear.offset};
  } catch (const CompileError&) {
    return {};
  }
}

Linear IndexRanges::linearOf(Value value, int depth) {
  const Linear itself{value, 1, 0};
  if (value.producer() == nullptr || !isIndex(value) || depth == kMaxDepth) return itself;
  if (const auto known = linears_.find(value.id()); known != linears_.end()) return known->second;
  std::optional<Linear> linear;
  try {
    linear = linearOfResult(*value.producer(), depth + 1);
  } catch (const CompileError&) {
    linear.reset();  // A coefficient overflows.
  }
  if (!linear || !isModest(linear->scale) || !isModest(linear->offset)) linear = itself;
  return linears_[value.id()] = *linear;
}

std::optional<Linear> IndexRanges::linearOfResult(const Node& node, int depth) {
  if (const std::optional<Shape> known = knownDims(node.result()); known && known->size() == 1) {
    return Linear{.offset = known->front()};
  }
  const auto* op = node.as<Elementwise>();
  if ((op == nullptr && node.as<Reshape>() == nullptr) ||
      !std::ranges::all_of(node.operands, isIndex)) {
    return {};
  }
  const Linear x = linearOf(node.operands.front(), depth);
  const Linear y = linearOf(node.operands.back(), depth);
  if (op == nullptr) return x;
  switch (op->function) {
    case Function::Add: return sum(x, y);
    case Function::Subtract: return sum(x, scaled(y, -1));
    case Function::Negate: return scaled(x, -1);
    case Function::Multiply:
      if (x.variable && y.variable) return {};
      return x.variable ? scaled(x, y.offset) : scaled(y, x.offset);
    case Function::Cast: {
      if (op->element == ElementType::Int32) return x;
      // What has wrapped to 32 bits stays so.
      const std::optional<Bounds> bounds = boundsOf(x);
      return bounds && fits(*bounds, ElementType::Int32) ? x : Linear{node.operand(0), 1, 0};
    }
    default: return {};
  }
}

}  // namespace rlx::compiler
