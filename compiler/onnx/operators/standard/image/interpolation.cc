#include "compiler/onnx/operators/standard/image/interpolation.h"

#include <utility>

#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Term filterWeight(Interpolation mode, Term distance, double cubicCoefficient) {
  const Term d = distance.apply(Function::Abs);
  if (mode == Interpolation::Linear) return atLeast(1 - d, 0);
  const Term near = (d * (cubicCoefficient + 2) - (cubicCoefficient + 3)) * d * d + 1;
  const Term far = (((d - 5) * d + 8) * d - 4) * cubicCoefficient;
  return choose(d < 1, near, choose(d < 2, far, 0));
}

Taps tapsAround(Term coordinate, Interpolation mode, double cubicCoefficient) {
  if (mode == Interpolation::Nearest) {
    return {{coordinate.apply(Function::Round).as(ElementType::Int64), coordinate.like(1)}};
  }
  const Term below = coordinate.apply(Function::Floor);
  const int reach = mode == Interpolation::Linear ? 1 : 2;
  Taps taps;
  for (int offset = 1 - reach; offset <= reach; ++offset) {
    taps.push_back({(below + offset).as(ElementType::Int64),
                    filterWeight(mode, coordinate - below - offset, cubicCoefficient)});
  }
  return taps;
}

Taps combineAxes(const std::vector<Taps>& axes, const Shape& extents) {
  Taps combined = axes.front();
  for (size_t axis = 1; axis < axes.size(); ++axis) {
    Taps longer;
    for (const Tap& outer : combined) {
      const Term start = outer.index * outer.index.likeDim(extents[axis]);
      for (const Tap& inner : axes[axis]) {
        longer.push_back({start + inner.index, outer.weight * inner.weight});
      }
    }
    combined = std::move(longer);
  }
  return combined;
}

Value sumOfTaps(Builder& b, Value x, int axis, const Tap& taps) {
  // So many terms stay in cache, and are best taken all at once.
  constexpr int64_t kFewTerms = int64_t{1} << 20;
  constexpr int64_t kShortRow = 16;
  const Dim sums = taps.index.value().dim(0);
  const Dim outer = product(std::span(x.shape()).first(axis));
  const Dim inner = product(std::span(x.shape()).subspan(axis + 1));
  if ((outer * inner * taps.index.value().count()).range().upper <= kFewTerms) {
    const Term picked = asReal(b, gather(b, x, taps.index, axis));
    const Term terms = picked * alongAxis(taps.weight.as(picked.element()), axis, x.rank() + 1);
    return squeeze(b, reduce(b, terms, Reduction::Sum, {axis + 1}), axis + 1);
  }

  // Rows too short for vectors are made long by moving the axis to the front.
  const int front = inner.range().upper < kShortRow ? 0 : axis;
  const Value moved = moveAxis(b, x, axis, front);
  const Value rows = reshape(
      b, moved,
      front == axis ? Shape{outer, x.dim(axis), inner} : Shape{1, x.dim(axis), outer * inner});
  const auto sumOnce = [&](Value /*trip*/, const Values& /*carries*/, const Values& own) {
    const Term picked = asReal(b, gather(b, rows, own[0], 1));
    return Values{matMul(b, withRank(b, cast(b, own[1], picked.element()), 3), picked)};
  };
  const Value stack =
      buildLoop(b, {.maxTrips = sums, .scanned = {taps.index, taps.weight}}, sumOnce).front();
  Shape shape = moved.shape();
  shape.erase(shape.begin() + front);
  shape.insert(shape.begin(), sums);
  return moveAxis(b, reshape(b, stack, shape), 0, axis);
}

Term alongAxis(Term vector, int axis, int rank) {
  Shape shape = vector.value().shape();
  shape.resize(rank - axis, 1);
  return vector.reshaped(shape);
}

}  // namespace rlx::compiler
