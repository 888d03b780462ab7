#include "compiler/plan/initial_state.h"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/plan/expression_table.h"
#include "runtime/execution/dims.h"

namespace rlx::compiler {
namespace {

/// The value of `dim` when `symbol` is `own` and every other symbol is `others`. Asking this of a
/// condition tells what it ties together, however it is written.
std::optional<int64_t> valueAt(Dim dim, Dim symbol, int64_t own, int64_t others) {
  ExpressionTable table;
  const uint32_t expression = table.expression(dim);
  runtime::Dims dims(table.expressions(), table.symbols().size());
  for (uint32_t index = 0; index < table.symbols().size(); ++index) {
    dims.setSymbol(index, table.symbols()[index] == symbol ? own : others);
  }
  return dims.tryValue(expression);
}

/// Whether the condition lets `symbol` be as large as the others, but not empty or larger.
bool pins(Dim condition, Dim symbol, int64_t size) {
  const auto holds = [&](int64_t own) { return valueAt(condition, symbol, own, size) == 1; };
  return holds(size) && !holds(0) && !holds(size + 1);
}

/// Finds the symbols that nodes define from something other than the state.
class Stateless {
 public:
  explicit Stateless(const Graph& graph) : isStateful_(graph.valueCount()) {
    const std::span<const Value> inputs = graph.body().parameters;
    for (const Value input : inputs.last(graph.info.stateCount)) {
      isStateful_[input.id()] = true;
      for (const Dim extent : input.shape()) stateful_.insert(extent);
    }
    for (const Value input : inputs.first(inputs.size() - graph.info.stateCount)) {
      for (const Dim extent : input.shape()) stateful_.erase(extent);
    }
    visit(graph.body());
  }

  bool defines(Dim symbol) const { return defined_.contains(symbol); }

 private:
  /// Whether anything in it depends on the state.
  bool visit(const Region& region) {
    bool isAny = false;
    for (const auto& node : region.nodes) {
      bool isStateful = false;
      forEachUsedValue(*node, [&](Value value) { isStateful |= isStateful_[value.id()]; });
      forEachUsedSymbol(*node, [&](Dim symbol) { isStateful |= stateful_.contains(symbol); });
      for (const auto& nested : node->regions) {
        for (const Value parameter : nested->parameters) isStateful_[parameter.id()] = isStateful;
        isStateful |= visit(*nested);
      }
      for (const Value result : node->results) isStateful_[result.id()] = isStateful;
      for (const Dim symbol : node->op.definedSymbols()) {
        (isStateful ? stateful_ : defined_).insert(symbol);
      }
      isAny |= isStateful;
    }
    return isAny;
  }

  std::vector<bool> isStateful_;
  std::unordered_set<Dim, DimHash> stateful_;
  std::unordered_set<Dim, DimHash> defined_;
};

class Starts {
 public:
  explicit Starts(const Graph& graph) : stateless_(graph) {
    const Values& inputs = graph.body().parameters;
    const Values& outputs = graph.body().results;
    const size_t visible = inputs.size() - graph.info.stateCount;
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Shape& shape = inputs[index].shape();
      const GraphInput& input = graph.info.inputs[index];
      if (index < visible && !batch_ && !shape.empty()) batch_ = shape.front();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const Dim extent = shape[axis];
        if (extent.isConstant()) {
          if (index < visible) fixedExtents_.insert(extent.constant());
        } else if (index < visible) {
          starts_.emplace(extent, extent);
        } else if (input.defaultValue) {
          starts_.emplace(extent, input.defaultValue->shape()[axis]);
        } else {
          const Value next = outputs[outputs.size() - inputs.size() + index];
          axes_.push_back({input.name, extent, next.shape()[axis]});
        }
      }
    }
    forEachNode(graph.body(), [&](const Node& node) {
      const Check* check = node.as<Check>();
      if (check == nullptr) return;
      for (const Dim symbol : symbolsOf(check->requirement.condition)) {
        conditions_[symbol].push_back(check->requirement.condition);
      }
    });
    // One state may be tied to an input only through another.
    while (tieAny()) {
    }
    for (const Axis& axis : axes_) settleIfStuck(axis);
  }

  Dim of(Dim extent) const {
    const auto found = starts_.find(extent);
    return found != starts_.end() ? found->second : extent;
  }

 private:
  struct Axis {
    std::string input;
    Dim symbol;
    Dim next;  ///< Its extent after a run.
  };

  bool tieAny() {
    bool isAny = false;
    for (const Axis& axis : axes_) {
      if (starts_.contains(axis.symbol) || grows(axis)) continue;
      for (const Dim condition : conditions_[axis.symbol]) {
        const std::optional<Dim> start = tieOf(axis, condition);
        if (!start) continue;
        starts_.emplace(axis.symbol, *start);
        isAny = true;
        break;
      }
    }
    return isAny;
  }

  /// As a cache does, with or without a limit.
  static bool grows(const Axis& axis) {
    constexpr int64_t kLong = 1 << 20;
    const auto isSteady = [&](int64_t size) {
      return valueAt(axis.next, axis.symbol, size, size) == size;
    };
    return std::ranges::count(symbolsOf(axis.next), axis.symbol) > 0 &&
           !(isSteady(2) && isSteady(kLong));
  }

  std::optional<Dim> tieOf(const Axis& axis, Dim condition) const {
    std::optional<Dim> start;
    for (const Dim other : symbolsOf(condition)) {
      if (other == axis.symbol || start) continue;
      // A size that only the run knows is taken to be the batch. The condition will check that.
      if (stateless_.defines(other)) start = batch_;
      if (starts_.contains(other)) start = of(other);
    }
    if (symbolsOf(condition).size() > 1) {
      return pins(condition, axis.symbol, 3) && pins(condition, axis.symbol, 5) ? start
                                                                                : std::nullopt;
    }
    if (axis.next.isConstant() && pins(condition, axis.symbol, axis.next.constant())) {
      return axis.next;
    }
    for (const int64_t size : fixedExtents_) {
      if (pins(condition, axis.symbol, size)) return size;
    }
    return {};
  }

  /// An axis that only ever keeps its size, and that nothing is tied to.
  void settleIfStuck(const Axis& axis) {
    if (starts_.contains(axis.symbol) || axis.next != axis.symbol) return;
    if (axis.symbol.range().lower > 0) return;
    // A batch of 1 broadcasts to any size, so it leaves no condition.
    if (batch_ != Dim(1)) {
      fail(
          "--state: nothing decides the size \"{}\" of input \"{}\", so it would always be empty\n"
          "  fix it with --dim {}=N, or name it as another input's with --shape",
          axis.symbol.text(), axis.input, axis.symbol.text());
    }
    starts_.emplace(axis.symbol, 1);
  }

  Stateless stateless_;
  std::vector<Axis> axes_;
  std::set<int64_t> fixedExtents_ = {1};
  std::optional<Dim> batch_;  ///< The first extent of the visible inputs.
  std::unordered_map<Dim, std::vector<Dim>, DimHash> conditions_;
  std::unordered_map<Dim, Dim, DimHash> starts_;
};

}  // namespace

std::vector<Shape> initialShapes(const Graph& graph) {
  std::vector<Shape> shapes;
  for (const Value input : graph.body().parameters) shapes.push_back(input.shape());
  if (graph.info.stateCount == 0) return shapes;
  const Starts starts(graph);
  for (size_t index = shapes.size() - graph.info.stateCount; index < shapes.size(); ++index) {
    if (graph.info.inputs[index].defaultValue) continue;
    for (Dim& extent : shapes[index]) extent = starts.of(extent);
  }
  return shapes;
}

}  // namespace rlx::compiler
