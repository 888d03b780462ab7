#include "compiler/compose/reduce.h"

#include <algorithm>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// The least k for which 2^k is at least `extent`.
Dim ceilingLog2(Dim extent) {
  Dim doublings = 0;
  for (int64_t power = 1; power < std::min(extent.range().upper, kMaxExtent); power *= 2) {
    doublings = doublings + isLess(power, extent);
  }
  return doublings;
}

/// Combines neighbours along axis 1, which keeps their order. An odd one out stays at the end.
Values halve(Builder& b, const Combiner& combiner, const Values& lines) {
  const Dim pairs = floorDivide(lines.front().dim(1), 2);
  const Values rest = sliceEach(b, lines, 1, pairs * 2, modulo(lines.front().dim(1), 2));
  if (pairs == 0) return lines;
  const Values even = sliceEach(b, lines, 1, 0, pairs, 2);
  Values halves = combiner.apply(even, sliceEach(b, lines, 1, 1, pairs, 2));
  for (size_t index = 0; index < halves.size(); ++index) {
    halves[index] = concat(b, {halves[index], rest[index]}, 1);
  }
  return halves;
}

/// Halves until at most one element is left of each line.
Values halveRepeatedly(Builder& b, const Combiner& combiner, Values lines) {
  if (lines.front().dim(1).isConstant()) {
    while (lines.front().dim(1).constant() > 1) lines = halve(b, combiner, lines);
    return lines;
  }
  // The first halving stands outside the loop, which would copy the whole input.
  const LoopInputs inputs{.maxTrips = ceilingLog2(lines.front().dim(1)) - 1,
                          .carries = halve(b, combiner, lines)};
  return buildLoop(b, inputs, [&](Value /*trip*/, const Values& carries, const Values& /*rows*/) {
    return halve(b, combiner, withOneShape(b, carries));
  });
}

/// Gives [outer, 1, inner] for each tensor. `axes` ascend.
Values reduceByTree(Builder& b, const Combiner& combiner, const Reduced& inputs,
                    const std::vector<int>& axes) {
  // The reduced axes gather at the last of them, so neighbouring ones need no transposing.
  const int end = axes.back() + 1;
  Permutation permutation = identityPermutation(inputs.tensors.front().rank());
  std::stable_partition(permutation.begin(), permutation.begin() + end,
                        [&](int axis) { return !std::ranges::binary_search(axes, axis); });
  Values lines;
  for (const Value tensor : inputs.tensors) {
    const Value moved = transpose(b, tensor, permutation);
    const AxisRun run{end - static_cast<int>(axes.size()), end};
    lines.push_back(reshape(b, moved, shapeAround(moved.shape(), run)));
  }
  lines = withOneShape(b, halveRepeatedly(b, combiner, lines));
  for (size_t index = 0; index < lines.size(); ++index) {
    lines[index] = pad(b, lines[index], inputs.initials[index], {0, 1, 0}, {0, 0, 0});
  }
  return sliceEach(b, halve(b, combiner, lines), 1, 0, 1);
}

}  // namespace

Reduction reductionOf(ScatterMode mode) {
  switch (mode) {
    case ScatterMode::Multiply: return Reduction::Product;
    case ScatterMode::Min: return Reduction::Min;
    case ScatterMode::Max: return Reduction::Max;
    default: return Reduction::Sum;
  }
}

Values reduceBy(Builder& b, const Combiner& combiner, const Reduced& inputs,
                std::vector<int> axes) {
  Shape shape = inputs.tensors.front().shape();
  if (axes.empty()) return combiner.apply(inputs.initials, inputs.tensors);
  std::ranges::sort(axes);

  Values results;
  if (combiner.plain.empty() || std::ranges::count(combiner.plain, ScatterMode::Replace) > 0) {
    results = reduceByTree(b, combiner, inputs, axes);
  } else {
    for (size_t index = 0; index < inputs.tensors.size(); ++index) {
      results.push_back(reduce(b, inputs.tensors[index], reductionOf(combiner.plain[index]), axes));
    }
    results = combiner.apply(inputs.initials, results);
  }
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  for (Value& result : results) result = reshape(b, result, shape);
  return results;
}

}  // namespace rlx::compiler
