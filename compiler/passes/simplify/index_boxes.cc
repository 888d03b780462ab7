#include "compiler/passes/simplify/index_boxes.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "compiler/compose/elements.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 22;
constexpr int kMaxNodes = 64;
/// A tensor up to this size may be taken as so many unknown numbers.
constexpr int64_t kMaxUnknowns = 8;

/// Each element is its offset plus the variable of that number. Variable 0 is the number 0.
struct Table {
  std::vector<int64_t> offsets;
  std::vector<int64_t> variables;
};

class TableTracer {
 public:
  explicit TableTracer(Builder& b) : b_(b), variables_{dimScalar(b, 0)} {}

  Value variable(int64_t number) const { return variables_[number]; }

  std::optional<Table> trace(Value x) {
    if (!constantsOf(x.shape()) || x.count().constant() > kMaxElements) return {};
    const int64_t count = x.count().constant();
    if (const Tensor* tensor = constantOf(x)) {
      return Table{tensor->integers(), std::vector<int64_t>(count)};
    }
    std::optional<Table> table;
    // Narrower sums could wrap.
    if (count > 1 && x.producer() != nullptr && x.element() == ElementType::Int64 &&
        --nodesLeft_ > 0) {
      table = traceResult(*x.producer(), count);
    }
    return table || count > kMaxUnknowns ? table : unknowns(x);
  }

 private:
  Table unknowns(Value x) {
    Table table;
    for (const Value element : elementsOf(b_, cast(b_, x, ElementType::Int64))) {
      const auto found = std::ranges::find(variables_, element);
      table.offsets.push_back(0);
      table.variables.push_back(found - variables_.begin());
      if (found == variables_.end()) variables_.push_back(element);
    }
    return table;
  }

  std::optional<Table> traceResult(const Node& node, int64_t count) {
    if (node.as<Iota>() != nullptr) {
      Table table{std::vector<int64_t>(count), std::vector<int64_t>(count)};
      std::iota(table.offsets.begin(), table.offsets.end(), 0);
      return table;
    }
    if (node.as<Reshape>() != nullptr) return trace(node.operand(0));
    if (appliedBy(node.result(), Function::Add) != nullptr) return traceSum(node);
    return node.results.size() == 1 ? traceMovement(node.op, node.operands) : std::nullopt;
  }

  std::optional<Table> traceSum(const Node& node) {
    const Op repeat = Broadcast{node.result().shape()};
    std::optional<Table> sum = traceMovement(repeat, {node.operand(0)});
    const std::optional<Table> other = sum ? traceMovement(repeat, {node.operand(1)}) : sum;
    if (!other) return {};
    for (size_t index = 0; index < sum->offsets.size(); ++index) {
      if ((sum->variables[index] != 0 && other->variables[index] != 0) ||
          __builtin_add_overflow(sum->offsets[index], other->offsets[index],
                                 &sum->offsets[index])) {
        return {};
      }
      sum->variables[index] += other->variables[index];
    }
    return sum;
  }

  /// Moves the offsets and the variables' numbers as the primitive would move the elements.
  std::optional<Table> traceMovement(const Op& op, const Values& operands) {
    if (!op.fields(Fields::Purpose::FindDims).dims().empty()) return {};
    const Axes axes = op.axes(operands);
    std::vector<std::optional<Tensor>> offsets;
    std::vector<std::optional<Tensor>> variables;
    bool movesAny = false;
    for (size_t index = 0; index < operands.size(); ++index) {
      if (!axes.of(index).isMoved) {
        if (constantOf(operands[index]) == nullptr) return {};
        offsets.emplace_back(*constantOf(operands[index]));
        variables.push_back(offsets.back());
        continue;
      }
      const std::optional<Table> part = trace(operands[index]);
      if (!part) return {};
      const Extents shape = *constantsOf(operands[index].shape());
      offsets.emplace_back(Tensor::fromIntegers(ElementType::Int64, shape, part->offsets));
      variables.emplace_back(Tensor::fromIntegers(ElementType::Int64, shape, part->variables));
      movesAny = true;
    }
    if (!movesAny) return {};
    const auto movedOffsets = b_.graph().evaluator()(op, offsets, b_.graph().dims());
    const auto movedVariables = b_.graph().evaluator()(op, variables, b_.graph().dims());
    if (!movedOffsets || !movedVariables) return {};
    return Table{movedOffsets->front().integers(), movedVariables->front().integers()};
  }

  Builder& b_;
  Values variables_;
  int nodesLeft_ = kMaxNodes;
};

}  // namespace

std::optional<IndexBox> boxOf(Builder& b, Value table, int64_t depth) {
  TableTracer tracer(b);
  const std::optional<Table> traced = tracer.trace(table);
  if (!traced || traced->offsets.empty()) return {};
  const auto& [offsets, variables] = *traced;
  const auto isWild = [](int64_t offset) { return offset < -kMaxExtent || offset > kMaxExtent; };
  if (std::ranges::any_of(offsets, isWild)) return {};

  const int64_t positions = std::ssize(offsets) / depth;
  IndexBox box{Values(depth), Shape(depth)};
  int64_t inner = 1;
  for (int64_t axis = depth - 1; axis >= 0; --axis) {
    const int64_t first = offsets[axis];
    const int64_t extent = offsets[(positions - 1) * depth + axis] - first + 1;
    if (extent < 1 || extent > positions / inner) return {};
    for (int64_t position = 0; position < positions; ++position) {
      const int64_t index = position * depth + axis;
      if (variables[index] != variables[axis] ||
          offsets[index] != first + position / inner % extent) {
        return {};
      }
    }
    inner *= extent;
    box.shape[axis] = extent;
    box.starts[axis] = add(b, tracer.variable(variables[axis]), dimScalar(b, first));
  }
  return inner == positions ? std::optional(box) : std::nullopt;
}

}  // namespace rlx::compiler
