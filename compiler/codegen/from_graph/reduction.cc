// Nodes that combine elements along axes, and matrix products.
#include "compiler/ir/ops/reduction.h"

#include <limits>

#include "compiler/codegen/arrays/fold.h"
#include "compiler/codegen/from_graph/translator.h"
#include "compiler/codegen/nest/scalar_rules.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::codegen {
namespace {

constexpr int kCostOfExponential = 24;

Array castArray(KernelWriter& writer, const Array& x, ElementType element) {
  if (x.element == element) return x;
  return mapped(writer, {element, x.shape}, {x}, 1,
                [element](const Refs& in) { return castTo(in[0], element); });
}

Array widenedArray(KernelWriter& writer, const Array& x) {
  return isFloat(x.element) ? castArray(writer, x, computeTypeOf(x.element)) : x;
}

/// In new memory, whose reduced axis has extent 1.
Array reduced(Translator& translator, const Domain& domain, const Array& x, int axis,
              Reduction reduction, std::function<Ref(Ref)> finish = {}) {
  Domain kept = domain;
  kept.shape[axis] = 1;
  Array target = translator.temporary(x.element, kept);
  fold(translator.writer(), domain, {reduction, x.element, x, {axis}, false, std::move(finish)},
       target);
  return target;
}

/// Integers wrap, so they need no more bits than the result has, unless they are averaged.
ElementType termTypeOf(const Reduce& op) {
  const bool isExtreme = op.reduction == Reduction::Max || op.reduction == Reduction::Min;
  const bool widens = isFloat(op.element) || op.reduction == Reduction::Mean ||
                      (op.element == ElementType::Bool && !isExtreme);
  return widens ? computeTypeOf(op.element) : op.element;
}

Fold foldOf(KernelWriter& writer, const Reduce& op, const Array& x) {
  const ElementType element = termTypeOf(op);
  Fold result{combinerOf(op.reduction), element, castArray(writer, x, element), op.reducedAxes};
  const Array terms = {result.terms, element, x.shape};
  if (op.reduction == Reduction::SumOfSquares) {
    result.terms =
        combine(writer, x.shape, {terms}, 0, [](const Refs& in) { return Refs{in[0], in[0]}; });
    result.isProduct = true;
  } else if (op.reduction == Reduction::SumOfAbsolutes) {
    result.terms =
        combine(writer, x.shape, {terms}, 1, [](const Refs& in) { return Refs{absolute(in[0])}; });
  }
  return result;
}

std::function<Ref(Ref)> overCount(KernelWriter& writer, Dim count, ElementType element) {
  if (!isFloat(element)) writer.assume(isLess(0, count));
  const Ref divisor = convert(writer.size(count), element);
  return [divisor](Ref sum) { return sum / divisor; };
}

std::function<Ref(Ref)> finishOf(KernelWriter& writer, const Node& node, const Reduce& op) {
  if (op.reduction != Reduction::Mean) return {};
  Dim count = 1;
  for (const int axis : op.reducedAxes) count = count * node.operand(0).dim(axis);
  return overCount(writer, count, termTypeOf(op));
}

/// A row for each call.
Array partsOf(KernelWriter& writer, const Node& node) {
  Kernel& kernel = writer.kernel();
  const ElementType element = termTypeOf(*node.as<Reduce>());
  Shape shape = node.result().shape();
  shape.insert(shape.begin(), ceilDivide(kernel.items, kernel.itemsPerTask));
  kernel.sharedBytes = product(shape) * elementSize(element);
  return storedArray({writer.add(Operation::Shared, kAddress), element}, shape,
                     denseStrides(shape));
}

void translateReduce(Translator& translator, const Node& node, const Reduce& op) {
  KernelWriter& writer = translator.writer();
  Fold work = foldOf(writer, op, translator.arrayOf(node.operand(0)));
  Domain domain = {node.operand(0).shape(), translator.items().of(node.result())};
  if (translator.isReducedAcrossCalls(node)) {
    domain.itemAxis = translator.items().reducedAxis();
    const Ref call = writer.firstItem() / writer.size(writer.kernel().itemsPerTask);
    translator.fresh(node.result());
    return fold(writer, domain, work, rowOf(writer, partsOf(writer, node), call));
  }
  work.finish = finishOf(writer, node, op);
  fold(writer, domain, work, translator.fresh(node.result()));
}

/// The extreme first, and then the extreme of the positions that hold it.
void translateArgReduce(Translator& translator, const Node& node, const ArgReduce& op) {
  KernelWriter& writer = translator.writer();
  const Array x = widenedArray(writer, translator.arrayOf(node.operand(0)));
  const Domain domain = {x.shape, translator.items().of(node.result())};
  const Array extreme =
      reduced(translator, domain, x, op.axis, op.greatest ? Reduction::Max : Reduction::Min);
  writer.assume(isAtMost(x.shape[op.axis], std::numeric_limits<int32_t>::max()));
  Array positions = positionArray(writer, x.shape, op.axis);
  positions.read = [](std::span<const Place> places) {
    const auto& [offset, laneStride, lanes] = places.front();
    const Ref first = convert(offset, ElementType::Int32);
    if (laneStride.known() == 0) return Refs{first};
    const Ref numbers = offset.builder().laneNumbers(ElementType::Int32, lanes);
    return Refs{first + numbers * convert(laneStride, ElementType::Int32)};
  };
  const Reduction reduction = op.lastIndex ? Reduction::Max : Reduction::Min;
  const Ref none = identityOf(writer, reduction, ElementType::Int32);
  const Array matches = mapped(
      writer, {ElementType::Int32, x.shape}, {x, extreme, positions}, 2, [none](const Refs& in) {
        const Ref isExtreme = equals(in[0], in[1]);
        return choose(isFloat(in[0].element()) ? isExtreme | isNan(in[0]) : isExtreme, in[2], none);
      });
  fold(writer, domain, {reduction, ElementType::Int32, matches, {op.axis}},
       translator.fresh(node.result()));
}

void translateCumulative(Translator& translator, const Node& node, const Cumulative& op) {
  KernelWriter& writer = translator.writer();
  Array x = translator.arrayOf(node.operand(0));
  Array y = translator.fresh(node.result());
  if (op.reverse) {
    x = reversed(writer, x, op.axis);
    y = reversed(writer, y, op.axis);
  }
  // float64 keeps a long sum of float32 accurate.
  const bool widens = op.reduction == Reduction::Sum && isFloat(x.element);
  const ElementType element = widens                 ? ElementType::Float64
                              : isInteger(x.element) ? x.element
                                                     : computeTypeOf(x.element);
  x = castArray(writer, x, element);
  std::vector<Track> tracks = x.tracks;
  tracks.push_back(y.tracks.front());
  LoopAxis along{writer.size(x.shape[op.axis])};
  for (const Track& track : tracks) along.strides.push_back(track.strides[op.axis]);
  Domain lines = translator.domainOf(node.result());
  lines.shape[op.axis] = 1;
  Space space(writer, lines, std::move(tracks));
  LoopAxis* axis = space.vectorAxis(x);
  if (axis != nullptr) axis->width = naturalLanes(x);
  const auto line = [&](const Refs& start, const std::vector<int>& widths) {
    const int lanes = axis != nullptr ? widths[axis - space.axes.data()] : 1;
    const Variable running(splat(identityOf(writer, op.reduction, element), lanes));
    sweep(writer, {&along, 1}, start, x.cost + 4,
          [&](const Refs& at, const std::vector<int>& /*one*/) {
            const std::vector<Place> places = placesAt(writer, at, axis, lanes);
            const Ref before = running.get();
            const Ref after = combineTerms(op.reduction, x.one(places), before);
            running.set(after);
            store(*y.storage, places.back(), castTo(op.exclusive ? before : after, y.element));
          });
  };
  sweep(writer, space.axes, space.offsets, 16 * (x.cost + 4), line);
}

void translateSoftmax(Translator& translator, const Node& node, const Softmax& op) {
  KernelWriter& writer = translator.writer();
  const Domain domain = translator.domainOf(node.result());
  const Array x = widenedArray(writer, translator.arrayOf(node.operand(0)));
  const Type wide = {x.element, x.shape};
  const auto apply = [&writer](Function function, Ref operand) {
    return evaluate(writer, function, operand.element(), {operand});
  };
  const auto difference = [](const Refs& in) { return in[0] - in[1]; };
  const Array shifted = mapped(
      writer, wide, {x, reduced(translator, domain, x, op.axis, Reduction::Max)}, 1, difference);
  Array powers = mapped(writer, wide, {shifted}, kCostOfExponential,
                        [apply](const Refs& in) { return apply(Function::Exp, in[0]); });
  Array y;
  if (op.logarithm) {
    // The largest term, 1, is left out of the sum, so that a result near zero keeps its digits.
    const auto sumOf = [&](const Array& terms) {
      return reduced(translator, domain, terms, op.axis, Reduction::Sum);
    };
    const Array others = sumOf(mapped(writer, wide, {shifted, powers}, 1, [](const Refs& in) {
      return choose(equals(in[0], 0), 0, in[1]);
    }));
    const Array peaks = sumOf(mapped(writer, wide, {shifted}, 1, [](const Refs& in) {
      return convert(equals(in[0], 0), in[0].element());
    }));
    const auto logarithm = [apply](const Refs& in) {
      return apply(Function::Log1p, in[0] + (in[1] - 1));
    };
    Domain kept = domain;
    kept.shape[op.axis] = 1;
    const Array total = translator.evaluated(
        mapped(writer, {x.element, kept.shape}, {others, peaks}, kCostOfExponential, logarithm),
        kept);
    y = mapped(writer, wide, {shifted, total}, 1, difference);
  } else {
    powers = translator.evaluated(powers, domain);
    const Array scale = reduced(translator, domain, powers, op.axis, Reduction::Sum,
                                [](Ref sum) { return 1 / sum; });
    y = mapped(writer, wide, {powers, scale}, 1, [](const Refs& in) { return in[0] * in[1]; });
  }
  translator.defineLazily(node.results, castArray(writer, y, node.result().element()));
}

/// An operand of rank 1 that lies along the last axis.
Array alongLastAxis(Translator& translator, Value row, int rank) {
  std::vector<int> sources(rank, -1);
  sources.back() = 0;
  return widenedArray(translator.writer(), rearranged(translator.arrayOf(row), sources));
}

void translateNorm(Translator& translator, const Node& node, const Norm& op) {
  KernelWriter& writer = translator.writer();
  const Domain domain = translator.domainOf(node.result());
  Array x = widenedArray(writer, translator.arrayOf(node.operand(0)));
  const Type wide = {x.element, x.shape};
  const int axis = x.rank() - 1;
  const std::function<Ref(Ref)> mean = overCount(writer, x.shape[axis], x.element);
  const auto times = [](const Refs& in) { return in.front() * in.back(); };
  if (op.subtractsMean) {
    const Array centre = reduced(translator, domain, x, axis, Reduction::Sum, mean);
    x = mapped(writer, wide, {x, centre}, 1, [](const Refs& in) { return in[0] - in[1]; });
  }
  const auto inverseRoot = [&](Ref sum) {
    return 1 / lanewise(Operation::Sqrt, {mean(sum) + op.epsilon});
  };
  const Array scale = reduced(translator, domain, mapped(writer, wide, {x}, 1, times), axis,
                              Reduction::Sum, inverseRoot);
  x = mapped(writer, wide, {x, scale}, 1, times);
  if (const Value gain = node.operand(1))
    x = mapped(writer, wide, {x, alongLastAxis(translator, gain, x.rank())}, 1, times);
  if (const Value bias = node.operand(2)) {
    x = mapped(writer, wide, {x, alongLastAxis(translator, bias, x.rank())}, 1,
               [](const Refs& in) { return in[0] + in[1]; });
  }
  translator.defineLazily(node.results, castArray(writer, x, node.result().element()));
}

Array withEpilogue(Translator& translator, const Node& node, const Epilogue& epilogue, Array y) {
  KernelWriter& writer = translator.writer();
  const Type type = {y.element, y.shape};
  const auto plus = [](const Refs& in) { return in[0] + in[1]; };
  if (const Value bias = node.operand(Epilogue::kBias))
    y = mapped(writer, type, {y, alongLastAxis(translator, bias, y.rank())}, 1, plus);
  if (const Value residual = node.operand(Epilogue::kResidual))
    y = mapped(writer, type, {y, translator.arrayOf(residual)}, 1, plus);
  if (epilogue.clamps()) {
    y = mapped(writer, type, {y}, 2, [&epilogue](const Refs& in) {
      return lesser(epilogue.highest, greater(epilogue.lowest, in[0]));
    });
  }
  if (!epilogue.program) return y;
  std::vector<Array> inputs = {y};
  for (const Value matrix :
       std::span(node.operands).subspan(std::min(node.operands.size(), Epilogue::kProgramInputs))) {
    Shape shape = matrix.dim(0) == 1 ? Shape(y.rank(), 1) : y.shape;
    shape.back() = matrix.dim(1);
    writer.assume(isEqual(product(shape), matrix.count()));
    Array input = translator.arrayOf(matrix);
    for (Track& track : input.tracks) {
      const Shape strides = track.strides;
      track.strides = denseStrides(Shape(shape.begin(), shape.end() - 1));
      for (Dim& stride : track.strides) stride = stride * strides[0];
      track.strides.push_back(strides[1]);
    }
    input.shape = shape;
    inputs.push_back(input);
  }
  const auto work = [&writer, &epilogue](const Refs& in) {
    return evaluate(writer, *epilogue.program, in).front();
  };
  return mapped(writer, type, inputs, costOf(*epilogue.program), work);
}

void translateProduct(Translator& translator, const Node& node, const MatMul& op) {
  KernelWriter& writer = translator.writer();
  const Value result = node.result();
  // The work has the axes [batch..., rows, depth, columns].
  const int rows = result.rank() - 2;
  const auto withNewAxis = [&](const Array& array, int axis) {
    std::vector<int> sources = axisRange(0, array.rank());
    sources.insert(sources.begin() + axis, -1);
    return rearranged(array, sources);
  };
  Domain domain = translator.domainOf(result);
  domain.shape.insert(domain.shape.end() - 1, node.operand(0).dim(-1));
  if (domain.itemAxis > rows) ++domain.itemAxis;
  const Array a = withNewAxis(translator.arrayOf(node.operand(0)), rows + 2);
  const Array b = withNewAxis(translator.arrayOf(node.operand(1)), rows);
  const Expression factors =
      combine(writer, domain.shape, {a, b}, 0, [](const Refs& in) { return in; });
  const bool isPlain =
      node.operands.size() <= Epilogue::kBias && !op.epilogue.clamps() && !op.epilogue.program;
  if (isPlain && node.operand(0).dim(-1) == 1) {
    const Array outer = mapped(writer, {result.element(), domain.shape}, {a, b}, 1,
                               [](const Refs& in) { return in[0] * in[1]; });
    std::vector<int> sources = axisRange(0, result.rank());
    ++sources.back();
    return translator.defineLazily(node.results, rearranged(outer, sources));
  }
  const Array sums = isPlain ? translator.fresh(result)
                             : translator.temporary(result.element(), translator.domainOf(result));
  fold(writer, domain, {Reduction::Sum, a.element, factors, {rows + 1}, true},
       withNewAxis(sums, rows + 1));
  if (!isPlain)
    translator.defineLazily(node.results, withEpilogue(translator, node, op.epilogue, sums));
}

}  // namespace

void combineParts(Translator& translator, const Node& node, const Array& target) {
  KernelWriter& writer = translator.writer();
  const Reduce& op = *node.as<Reduce>();
  const Array parts = partsOf(writer, node);
  fold(writer, {parts.shape},
       {combinerOf(op.reduction), parts.element, parts, {0}, false, finishOf(writer, node, op)},
       rearranged(target, axisRange(-1, target.rank())));
}

bool translateReduction(Translator& translator, const Node& node) {
  if (const auto* reduce = node.as<Reduce>()) {
    translateReduce(translator, node, *reduce);
  } else if (const auto* position = node.as<ArgReduce>()) {
    translateArgReduce(translator, node, *position);
  } else if (const auto* running = node.as<Cumulative>()) {
    translateCumulative(translator, node, *running);
  } else if (const auto* softmax = node.as<Softmax>()) {
    translateSoftmax(translator, node, *softmax);
  } else if (const auto* norm = node.as<Norm>()) {
    translateNorm(translator, node, *norm);
  } else if (const auto* product = node.as<MatMul>()) {
    translateProduct(translator, node, *product);
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler::codegen
