#include "compiler/onnx/operators/standard/image/interpolation.h"

#include <utility>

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

Term alongAxis(Term vector, int axis, int rank) {
  Shape shape = vector.value().shape();
  shape.resize(rank - axis, 1);
  return vector.reshaped(shape);
}

}  // namespace rlx::compiler
