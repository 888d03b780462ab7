// The Reduce operators, running reductions and softmax.
#include "compiler/ir/ops/reduction.h"

#include <limits>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

using Axes = std::vector<int>;
/// Reduces `axes` of x to extent 1. The result may be of a wider type.
using Reducer = Value (*)(Builder& b, Value x, const Axes& axes);

template <Reduction kReduction>
Value plain(Builder& b, Value x, const Axes& axes) {
  return reduce(b, x, kReduction, axes);
}

/// Roots and logarithms of integers are taken in float64.
Value asReal(Builder& b, Value x) {
  return isFloat(x.element()) ? x : cast(b, x, ElementType::Float64);
}

Value euclideanNorm(Builder& b, Value x, const Axes& axes) {
  const Value squares = reduceWidened(b, asReal(b, x), Reduction::SumOfSquares, axes);
  return applyFunction(b, Function::Sqrt, {squares});
}

Value logOfSum(Builder& b, Value x, const Axes& axes) {
  return applyFunction(b, Function::Log, {reduceWidened(b, asReal(b, x), Reduction::Sum, axes)});
}

Value logOfSumOfExponentials(Builder& b, Value x, const Axes& axes) {
  x = asReal(b, x);
  x = cast(b, x, computeTypeOf(x.element()));
  // Shifting by the maximum prevents overflow, but shifting by an infinity would make NaN.
  const Value greatest = reduce(b, x, Reduction::Max, axes);
  const Value isFinite = less(b, applyFunction(b, Function::Abs, {greatest}),
                              scalarLike(b, std::numeric_limits<double>::infinity(), x));
  const Value shift = where(b, isFinite, greatest, scalarLike(b, 0, x));
  const Value powers = applyFunction(b, Function::Exp, {subtract(b, x, shift)});
  return add(b, logOfSum(b, powers, axes), shift);
}

/// For each axis of a tensor of `rank`, the condition that `axes` lists it.
Shape listedAxes(Builder& b, Value axes, int rank) {
  Shape mentions(rank, 0);
  if (axes.count().isConstant()) {
    for (const Dim listed : readDims(b, axes)) {
      for (int axis = 0; axis < rank; ++axis) {
        mentions[axis] = mentions[axis] + isEqual(listed, axis) + isEqual(listed, axis - rank);
      }
    }
  } else {
    const Value row = reshape(b, cast(b, axes, ElementType::Int64), {1, axes.count()});
    const Value column = unsqueeze(b, iota(b, rank), 1);
    const Value matches = applyFunction(
        b, Function::Or,
        {equal(b, row, column), equal(b, row, subtract(b, column, dimScalar(b, rank)))});
    mentions = readDims(b, reduceWidened(b, matches, Reduction::Sum, {1}));
  }
  Dim total = 0;
  for (Dim& count : mentions) {
    count = isLess(0, count);
    total = total + count;
  }
  b.require(isEqual(total, axes.count()), "the axes must be distinct, and lie between {} and {}",
            {-rank, rank - 1});
  return mentions;
}

/// The `rank` extents of `shape` whose axes are not reduced.
Shape remainingExtents(const Shape& shape, const Shape& isReduced, int64_t rank) {
  Shape result(rank, 1);
  Dim position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim isKept = negation(isReduced[axis]);
    for (int64_t target = 0; target < rank; ++target) {
      result[target] = select(both(isKept, isEqual(position, target)), shape[axis], result[target]);
    }
    position = position + isKept;
  }
  return result;
}

/// Each axis is split in two, one part reduced and one kept. Which of them has extent 1 is decided
/// at run time.
Value reduceRunTimeAxes(const OnnxNode& node, Builder& b, Reducer reducer) {
  const Value x = node.input(0);
  const Dim listed = node.input(1).count();
  const Dim reducesAll = node.flag("noop_with_empty_axes") ? 0 : isEqual(listed, 0);
  Shape isReduced = listedAxes(b, node.input(1), x.rank());
  Shape split;
  Shape kept;
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    isReduced[axis] = either(isReduced[axis], reducesAll);
    kept.push_back(select(isReduced[axis], 1, x.dim(axis)));
    axes.push_back(2 * axis);
    split.push_back(select(isReduced[axis], x.dim(axis), 1));
    split.push_back(kept.back());
  }
  const Value y = cast(b, reducer(b, reshape(b, x, split), axes), x.element());
  if (node.flag("keepdims", true)) return reshape(b, y, kept);
  if (listed.constant() > x.rank()) fail("{} has fewer axes than are listed", x.type().text());
  return reshape(b, y, remainingExtents(x.shape(), isReduced, x.rank() - listed.constant()));
}

Value importReduceWith(const OnnxNode& node, Builder& b, Reducer reducer) {
  const Value x = node.input(0);
  const bool keepsAxes = node.flag("keepdims", true);
  std::vector<int64_t> listed = node.integers("axes");
  if (node.hasInput(1) && node.input(1).count() != 0) {
    const bool rankIsKnown = keepsAxes || node.input(1).count().isConstant();
    if (constantOf(node.input(1)) == nullptr && rankIsKnown && 2 * x.rank() <= kMaxRank) {
      return reduceRunTimeAxes(node, b, reducer);
    }
    listed = node.constantIntegers(1);
  }
  Axes axes;
  for (const int64_t axis : listed) axes.push_back(normalizeAxis(axis, x.rank()));
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axisRange(0, x.rank());
  const Value y = cast(b, reducer(b, x, axes), x.element());
  return keepsAxes ? y : dropAxes(b, y, axes);
}

template <Reducer kReducer>
Value importReduce(const OnnxNode& node, Builder& b) {
  return importReduceWith(node, b, kReducer);
}

template <Reduction kReduction>
Value importCumulative(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (node.input(1).count() != 1) fail("the axis must be one number");
  const auto along = [&](Value value, int axis) {
    return b.add(Cumulative{kReduction, axis, node.flag("exclusive"), node.flag("reverse")},
                 {value});
  };
  if (constantOf(node.input(1)) != nullptr) {
    return along(x, normalizeAxis(node.constantInteger(1), x.rank()));
  }
  const Shape isChosen = listedAxes(b, node.input(1), x.rank());
  Shape around(3, 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Shape choice = shapeAround(x.shape(), {axis, axis + 1});
    for (int part = 0; part < 3; ++part) {
      around[part] = select(isChosen[axis], choice[part], around[part]);
    }
  }
  return reshape(b, along(reshape(b, x, around), 1), x.shape());
}

/// One at the first greatest element of each line, and zero elsewhere.
Value hardmax(Builder& b, Value x, int axis) {
  if (x.count() == 0) return x;
  Shape line(x.rank(), 1);
  line[axis] = x.dim(axis);
  const Value positions = reshape(b, iota(b, x.dim(axis)), line);
  return cast(b, equal(b, positions, argMax(b, x, axis)), x.element());
}

template <Value (*kFunction)(Builder&, Value, int)>
Value importSoftmax(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", node.opset() >= 13 ? -1 : 1);
  if (node.opset() >= 13 || axis == x.rank() - 1) return kFunction(b, x, axis);
  // Before opset 13 the operator covers every axis from `axis` on.
  return reshape(b, kFunction(b, flatten(b, x, axis), 1), x.shape());
}

}  // namespace

OperatorTable reductionOperators() {
  return {
      {kOnnxDomain, "CumProd", importCumulative<Reduction::Product>},
      {kOnnxDomain, "CumSum", importCumulative<Reduction::Sum>},
      {kOnnxDomain, "Hardmax", importSoftmax<hardmax>},
      {kOnnxDomain, "LogSoftmax", importSoftmax<logSoftmax>},
      {kOnnxDomain, "ReduceL1", importReduce<plain<Reduction::SumOfAbsolutes>>},
      {kOnnxDomain, "ReduceL2", importReduce<euclideanNorm>},
      {kOnnxDomain, "ReduceLogSum", importReduce<logOfSum>},
      {kOnnxDomain, "ReduceLogSumExp", importReduce<logOfSumOfExponentials>},
      {kOnnxDomain, "ReduceMax", importReduce<plain<Reduction::Max>>},
      {kOnnxDomain, "ReduceMean", importReduce<plain<Reduction::Mean>>},
      {kOnnxDomain, "ReduceMin", importReduce<plain<Reduction::Min>>},
      {kOnnxDomain, "ReduceProd", importReduce<plain<Reduction::Product>>},
      {kOnnxDomain, "ReduceSum", importReduce<plain<Reduction::Sum>>},
      {kOnnxDomain, "ReduceSumSquare", importReduce<plain<Reduction::SumOfSquares>>},
      {kOnnxDomain, "Softmax", importSoftmax<softmax>},
      {kRlxDomain, "CumMax", importCumulative<Reduction::Max>},
  };
}

}  // namespace rlx::compiler
