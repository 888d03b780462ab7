#include "compiler/ir/ops/control.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

using SymbolSet = std::unordered_set<Dim, DimHash>;

SymbolSet symbolsDefinedIn(const Region& region) {
  SymbolSet symbols;
  for (const auto& node : region.nodes) {
    for (const Dim symbol : node->op.definedSymbols()) symbols.insert(symbol);
  }
  return symbols;
}

bool usesAny(Dim dim, const SymbolSet& symbols) {
  return std::ranges::any_of(symbolsOf(dim), [&](Dim symbol) { return symbols.contains(symbol); });
}

/// Requires `actual` to be `declared`, but for the extents that are among `free`.
void requireInstance(const Type& actual, const Type& declared, const Shape& free,
                     std::string_view what) {
  bool matches = actual.element == declared.element && actual.rank() == declared.rank();
  for (int axis = 0; matches && axis < actual.rank(); ++axis) {
    const Dim extent = declared.shape[axis];
    matches = actual.shape[axis] == extent || std::ranges::find(free, extent) != free.end();
  }
  if (!matches)
    fail("{} is {} in one place and {} in another", what, declared.text(), actual.text());
}

Type rowOf(Type type) {
  if (type.rank() == 0) fail("a scalar has no rows to scan");
  type.shape.erase(type.shape.begin());
  return type;
}

/// Gives a symbol to each extent of a carry that the body changed. False if there was none.
bool generalizeCarries(Builder& b, const Region& body, Types& parameters, Loop& loop) {
  if (std::ssize(body.results) < loop.carryCount) fail("the body returns too few values");
  bool changed = false;
  for (int carry = 0; carry < loop.carryCount; ++carry) {
    Type& type = parameters[1 + carry];
    const Type& next = body.results[carry].type();
    if (next.element != type.element || next.rank() != type.rank()) {
      fail("a carried value enters as {} and leaves as {}; its type and rank must not change",
           type.text(), next.text());
    }
    for (int axis = 0; axis < type.rank(); ++axis) {
      Dim& extent = type.shape[axis];
      const bool isFree = std::ranges::find(loop.symbols, extent) != loop.symbols.end();
      if (isFree || next.shape[axis] == extent) continue;
      extent = loop.symbols.emplace_back(b.newSymbol());
      changed = true;
    }
  }
  return changed;
}

void describeStacks(Builder& b, const Region& body, Loop& loop) {
  SymbolSet inner = symbolsDefinedIn(body);
  inner.insert(loop.symbols.begin(), loop.symbols.end());
  const std::span<const Value> rows = std::span(body.results).subspan(loop.carryCount);
  Dim trips = loop.maxTrips;
  if (loop.conditional && !rows.empty()) {
    const int64_t most = std::clamp<int64_t>(trips.range().upper, 1, kMaxExtent);
    trips = loop.symbols.emplace_back(b.newSymbol({0, most}));
  }
  for (const Value row : rows) {
    Shape& shape = loop.stackShapes.emplace_back(1, trips);
    for (const Dim extent : row.shape()) {
      shape.push_back(usesAny(extent, inner) ? loop.symbols.emplace_back(b.newSymbol()) : extent);
    }
  }
}

}  // namespace

void Case::fields(Fields& field) const {
  field("shapes", shapes);
  field("symbols", symbols);
}

Types Case::infer(TypeRule& rule) const {
  const Value index = rule.operand(0);
  if (index.element() != ElementType::Bool) TypeRule::requireElement(index, ElementType::Int64);
  rule.require(isEqual(index.count(), 1), "a branch is chosen by one value, not {}",
               {index.count()});
  Types types;
  for (const auto& branch : rule.regions()) {
    if (!branch->failure.empty()) continue;
    if (branch->results.size() != shapes.size()) fail("the branches return unequally many values");
    for (size_t result = 0; result < shapes.size(); ++result) {
      const Type& type = branch->results[result].type();
      if (types.size() == result) types.push_back({type.element, shapes[result]});
      requireInstance(type, types[result], symbols, "a branch's result");
    }
  }
  return types;
}

void Loop::fields(Fields& field) const {
  field("max_trips", maxTrips);
  field("conditional", conditional);
  field("carries", carryCount);
  field("reversed_inputs", reversedInputs);
  field("reversed_stacks", reversedStacks);
  field("stack_shapes", stackShapes);
  field("symbols", symbols);
}

Types Loop::infer(TypeRule& rule) const {
  const Region& body = *rule.regions().front();
  if (rule.operands().size() != carryCount + reversedInputs.size() ||
      body.parameters.size() != 1 + rule.operands().size() ||
      body.results.size() != carryCount + stackShapes.size() ||
      reversedStacks.size() != stackShapes.size()) {
    fail("a loop and its body disagree on the number of values");
  }
  if (conditional && rule.operand(0).type() != Type{ElementType::Bool, {}}) {
    fail("a loop's condition is {}, not a bool scalar", rule.operand(0).type().text());
  }
  Types types;
  for (int carry = 0; carry < carryCount; ++carry) {
    const Type& type = types.emplace_back(body.parameters[1 + carry].type());
    requireInstance(rule.operand(carry).type(), type, symbols, "a carried value");
    requireInstance(body.results[carry].type(), type, symbols, "a carried value");
  }
  for (size_t index = carryCount; index < rule.operands().size(); ++index) {
    const Value input = rule.operand(index);
    requireInstance(rowOf(input.type()), body.parameters[1 + index].type(), {}, "a scanned row");
    rule.unify(input.dim(0), maxTrips, "the lengths of scanned inputs");
  }
  for (size_t stack = 0; stack < stackShapes.size(); ++stack) {
    const Type& row = body.results[carryCount + stack].type();
    const Type& type = types.emplace_back(row.element, stackShapes[stack]);
    requireInstance(row, rowOf(type), symbols, "a stacked row");
  }
  return types;
}

bool Loop::dependsOnRun(const Shape& shape) const {
  return std::ranges::find_first_of(shape, symbols) != shape.end();
}

std::unique_ptr<Region> failingRegion(Builder& b, std::string message) {
  std::unique_ptr<Region> region = b.buildRegion({}, [](const Values&) { return Values(); });
  region->failure = std::move(message);
  return region;
}

Values buildCase(Builder& b, Value index, Regions branches) {
  const auto first = std::ranges::find_if(branches, [](auto& one) { return one->failure.empty(); });
  if (first == branches.end()) {
    fail("{}", branches.empty() ? "there is no branch" : branches.front()->failure);
  }
  const SymbolSet inner = symbolsDefinedIn(**first);
  Case op;
  for (size_t result = 0; result < (*first)->results.size(); ++result) {
    Shape& shape = op.shapes.emplace_back((*first)->results[result].shape());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Range range = shape[axis].range();
      bool differs = usesAny(shape[axis], inner);
      for (const auto& branch : branches) {
        // Case::infer names a mismatch in number or rank.
        if (result >= branch->results.size()) continue;
        const Shape& other = branch->results[result].shape();
        if (other.size() != shape.size() || other[axis] == shape[axis]) continue;
        differs = true;
        range = {std::min(range.lower, other[axis].range().lower),
                 std::max(range.upper, other[axis].range().upper)};
      }
      if (!differs) continue;
      range = {std::max<int64_t>(range.lower, 0), std::min(range.upper, kMaxExtent)};
      shape[axis] = op.symbols.emplace_back(b.newSymbol(range));
    }
  }
  return b.addNode(op, {index}, std::move(branches));
}

Values buildLoop(Builder& b, const LoopInputs& inputs, const LoopBody& body) {
  Loop loop{.maxTrips = maxOf(inputs.maxTrips, 0),
            .conditional = inputs.conditional,
            .carryCount = static_cast<int>(inputs.carries.size()),
            .reversedInputs = inputs.reversedInputs,
            .reversedStacks = inputs.reversedStacks};
  Values operands = inputs.carries;
  Types parameters = typesOf(inputs.carries);
  parameters.insert(parameters.begin(), Type{ElementType::Int64, {}});
  for (const Value input : inputs.scanned) {
    operands.push_back(input);
    parameters.push_back(rowOf(input.type()));
  }

  std::unique_ptr<Region> region;
  do {
    region = b.buildRegion(parameters, [&](const Values& values) {
      const auto rows = values.begin() + 1 + loop.carryCount;
      return body(values.front(), {values.begin() + 1, rows}, {rows, values.end()});
    });
  } while (generalizeCarries(b, *region, parameters, loop));

  describeStacks(b, *region, loop);
  loop.reversedInputs.resize(inputs.scanned.size());
  loop.reversedStacks.resize(loop.stackShapes.size());
  Regions regions;
  regions.push_back(std::move(region));
  return b.addNode(loop, operands, std::move(regions));
}

}  // namespace rlx::compiler
