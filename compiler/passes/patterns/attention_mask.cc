#include "compiler/passes/patterns/attention_mask.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

constexpr int kMaskRank = 4;
constexpr int kQueryAxis = 2;
constexpr int kKeyAxis = 3;
constexpr int kMaxInlinedNodes = 48;

/// How an axis of some value shows in the mask.
struct AxisUse {
  std::optional<int> maskAxis;  ///< Empty for one of which a single position is used.
  Dim start = 0;
  Dim extent = 1;
};
using AxisUses = std::vector<AxisUse>;

bool spansScores(const AxisUses& uses) {
  return std::ranges::count_if(uses, [](const AxisUse& use) {
           return use.extent != 1 && (use.maskAxis == kQueryAxis || use.maskAxis == kKeyAxis);
         }) == 2;
}

/// Of an operand that is broadcast to `result`. Empty where a part is cut from an axis that may or
/// may not be repeated.
std::optional<AxisUses> usesBeforeBroadcast(AxisUses uses, Value result, Value operand) {
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (operand.dim(axis) == result.dim(axis)) continue;
    if (operand.dim(axis) == 1) {
      uses[axis] = {};
    } else if (uses[axis].start == 0 && uses[axis].extent == result.dim(axis)) {
      uses[axis].extent = operand.dim(axis);
    } else {
      return {};
    }
  }
  return uses;
}

/// Empty unless the reshape only adds and removes axes of extent 1.
std::optional<AxisUses> usesBeforeReshape(const AxisUses& uses, Value result, Value operand) {
  AxisUses earlier(operand.rank());
  int source = 0;
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (result.dim(axis) == 1) continue;
    while (source < operand.rank() && operand.dim(source) == 1) ++source;
    if (source == operand.rank() || operand.dim(source) != result.dim(axis)) return {};
    earlier[source++] = uses[axis];
  }
  return earlier;
}

std::optional<AxisUses> usesBeforeView(AxisUses uses, const Node& view) {
  const Value operand = view.operands.front();
  if (view.as<Broadcast>() != nullptr) return usesBeforeBroadcast(uses, view.result(), operand);
  if (view.as<Reshape>() != nullptr) return usesBeforeReshape(uses, view.result(), operand);
  if (const auto* turned = view.as<Transpose>()) return permute(uses, inverse(turned->permutation));
  const auto* slice = view.as<Slice>();
  if (slice == nullptr || slice->steps != Shape(uses.size(), 1)) return {};
  for (size_t axis = 0; axis < uses.size(); ++axis) {
    uses[axis].start = uses[axis].start + slice->starts[axis];
  }
  return uses;
}

/// Rebuilds a mask with all its views applied to the leaves, so that its functions have its rank.
class ViewSinker {
 public:
  explicit ViewSinker(Builder& b) : b_(b) {}

  Value rebuild(Value value, const AxisUses& uses) {
    const Node* node = value.producer();
    if (node == nullptr || !spansScores(uses) || --budget_ < 0) return arrange(value, uses);
    if (isView(*node)) {
      const std::optional<AxisUses> earlier = usesBeforeView(uses, *node);
      return earlier ? rebuild(sourceOf(value), *earlier) : arrange(value, uses);
    }
    if (node->as<Elementwise>() == nullptr || node->op.mayFail(*node)) return arrange(value, uses);
    Values operands;
    for (const Value operand : node->operands) {
      const std::optional<AxisUses> earlier = usesBeforeBroadcast(uses, value, operand);
      if (!earlier) return arrange(value, uses);
      operands.push_back(rebuild(operand, *earlier));
    }
    return b_.add(node->op, operands);
  }

 private:
  Value arrange(Value value, const AxisUses& uses) {
    Slice slice{.steps = Shape(uses.size(), 1)};
    Shape shape(kMaskRank, 1);
    for (const AxisUse& use : uses) {
      slice.starts.push_back(use.start);
      slice.shape.push_back(use.extent);
      if (use.maskAxis) shape[*use.maskAxis] = use.extent;
    }
    Permutation order = identityPermutation(value.rank());
    if (!std::ranges::is_sorted(placedAxes(uses))) {
      std::ranges::stable_sort(order, {}, [&](int axis) { return uses[axis].maskAxis; });
    }
    return reshape(b_, transpose(b_, b_.add(slice, {value}), order), shape);
  }

  static std::vector<int> placedAxes(const AxisUses& uses) {
    std::vector<int> axes;
    for (const AxisUse& use : uses) {
      if (use.maskAxis) axes.push_back(*use.maskAxis);
    }
    return axes;
  }

  Builder& b_;
  int budget_ = kMaxInlinedNodes;
};

/// Appends the nodes to inline, each after those that it uses.
void collectNodes(Value value, std::vector<const Node*>& nodes, int& budget) {
  const Node* node = value.producer();
  if (producedBy<Elementwise>(value) == nullptr || node->op.mayFail(*node) ||
      value.dim(kQueryAxis) == 1 || value.dim(kKeyAxis) == 1 ||
      std::ranges::find(nodes, node) != nodes.end() || --budget < 0) {
    return;
  }
  for (const Value operand : node->operands) collectNodes(operand, nodes, budget);
  nodes.push_back(node);
}

}  // namespace

MaskOperands inlineMask(Builder& b, Value mask) {
  AxisUses uses;
  for (int axis = 0; axis < kMaskRank; ++axis) uses.push_back({axis, 0, mask.dim(axis)});
  Value rebuilt = ViewSinker(b).rebuild(mask, uses);
  if (producedBy<Broadcast>(rebuilt) != nullptr) rebuilt = sourceOf(rebuilt);

  std::vector<const Node*> nodes;
  int budget = kMaxInlinedNodes;
  collectNodes(rebuilt, nodes, budget);
  if (nodes.empty()) return {.inputs = {rebuilt}};
  ProgramBuilder builder;
  for (const Node* node : nodes) builder.add(*node);
  BoundProgram bound = builder.finish({rebuilt});
  if (!isValid(bound.program)) return {.inputs = {mask}};
  return {std::move(bound.program), std::move(bound.operands)};
}

}  // namespace rlx::compiler
