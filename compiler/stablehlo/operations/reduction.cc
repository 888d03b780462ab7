#include <algorithm>
#include <utility>

#include "compiler/compose/reduce.h"
#include "compiler/compose/sizes.h"
#include "compiler/compose/windows.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/stablehlo/operations/elementwise.h"
#include "compiler/stablehlo/operations/scalar_regions.h"
#include "compiler/stablehlo/operations/shape.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

/// What a reduce or a reduce_window combines.
struct Reducing {
  /// The first `count` operands are tensors and then an initial value for each.
  Reducing(const Call& call, Builder& b, size_t count) : body(call.body()) {
    if (count % 2 != 0) fail("it takes tensors, and then an initial value for each");
    const auto first = call.operands().begin();
    const auto middle = first + static_cast<ptrdiff_t>(count / 2);
    arrays = promoted(b, withOneShape(b, Arrays(first, middle)), body);
    inputs.tensors = partsOf(arrays);
    for (const Value initial : partsOf(promoted(b, {middle, middle + (middle - first)}, body))) {
      inputs.initials.push_back(asScalar(b, initial, "an initial value"));
    }
    combiner = combinerOf(b, body, arrays);
  }

  /// Whether each tensor is simply summed or the like, from an initial value that changes nothing.
  bool isPlain() const { return std::ranges::equal(combiner.plain, inputs.initials, isIdentity); }

  Body body;
  Arrays arrays;
  Reduced inputs;
  Combiner combiner;
};

/// Whether `x` holds each element's position along that axis.
bool countsAlong(Builder& b, Value x, int axis) {
  const Value distinct = distinctPart(b, x);
  if (x.element() != ElementType::Int32 && x.element() != ElementType::Int64) return false;
  if (distinct.count() != x.dim(axis) || distinct.dim(axis) != x.dim(axis)) return false;
  const Tensor* tensor = constantOf(distinct);
  if (tensor == nullptr) return x == countAlong(b, x.shape(), axis, x.element());
  int64_t expected = 0;
  return std::ranges::all_of(tensor->integers(),
                             [&](int64_t value) { return value == expected++; });
}

/// Whether the body is JAX's for argmax or argmin. The builder merges equal nodes, so that formula
/// is built beside the body, and must give the very same values.
bool choosesFirstExtreme(Builder& b, const Reducing& reducing, std::string_view direction) {
  const Type value{reducing.inputs.tensors[0].element(), {}};
  const Type index{reducing.inputs.tensors[1].element(), {}};
  bool matches = false;
  b.buildRegion({value, index, value, index}, [&](const Values& scalars) {
    const Term left(b, scalars[0]);
    const Term right(b, scalars[2]);
    const Term wins = compared(direction, left, right) | compared("NE", left, left);
    const Term keeps = wins | (equals(left, right) & (Term(b, scalars[1]) < scalars[3]));
    const Values expected = {choose(wins, left, right), where(b, keeps, scalars[1], scalars[3])};
    matches = onParts(reducing.body)(scalars) == expected;
    return Values();
  });
  return matches;
}

/// The extreme and its position by their kernels, or nothing where the reduce is something else.
Values asArgReduce(Builder& b, const Reducing& reducing, const std::vector<int>& axes) {
  const Values& tensors = reducing.inputs.tensors;
  const Values& initials = reducing.inputs.initials;
  if (tensors.size() != 2 || axes.size() != 1 || traitsOf(tensors[0].element()).bits < 8 ||
      tensors[0].dim(axes[0]).range().lower < 1 || splatOf(initials[1]) != 0) {
    return {};
  }
  for (const ScatterMode mode : {ScatterMode::Max, ScatterMode::Min}) {
    const bool greatest = mode == ScatterMode::Max;
    if (isIdentity(mode, initials[0]) && countsAlong(b, tensors[1], axes[0]) &&
        choosesFirstExtreme(b, reducing, greatest ? "GT" : "LT")) {
      const bool isFloat8 = isFloat(tensors[0].element()) && elementSize(tensors[0].element()) == 1;
      const Value x = isFloat8 ? cast(b, tensors[0], ElementType::Float32) : tensors[0];
      const Value position = b.add(ArgReduce{axes[0], greatest}, {x});
      return {dropAxes(b, reduce(b, tensors[0], reductionOf(mode), axes), axes),
              cast(b, dropAxes(b, position, axes), tensors[1].element())};
    }
  }
  return {};
}

Arrays importReduce(const Call& call, Builder& b) {
  const Reducing reducing(call, b, call.operandCount());
  const std::vector<int> axes = call.axes("dimensions", reducing.arrays.front().rank());
  Values results;
  if (reducing.isPlain()) {
    for (const Value tensor : reducing.inputs.tensors) {
      const Reduction reduction = reductionOf(reducing.combiner.plain[results.size()]);
      results.push_back(dropAxes(b, reduce(b, tensor, reduction, axes), axes));
    }
  } else {
    results = asArgReduce(b, reducing, axes);
    if (results.empty()) results = reduceBy(b, reducing.combiner, reducing.inputs, axes);
  }
  return fromParts(results, reducing.arrays);
}

/// Each list has an entry for each axis.
struct WindowSizes {
  Shape taps;
  Extents strides;
  Extents spreads;
  Extents dilations;
  Shape before;
  Shape after;

  void setPadding(const Shape& pairs) {
    for (size_t index = 0; index < pairs.size(); ++index) {
      (index % 2 == 0 ? before : after).push_back(pairs[index]);
    }
  }
};

WindowSizes windowAttributes(const Call& call, int rank) {
  WindowSizes sizes{shapeOf(call.integers("window_dimensions", rank, 0, 1)),
                    call.integers("window_strides", rank, 1, 1),
                    call.integers("base_dilations", rank, 1, 1),
                    call.integers("window_dilations", rank, 1, 1)};
  sizes.setPadding(shapeOf(call.integers("padding", 2 * rank, 0, -kMaxExtent)));
  return sizes;
}

Windows placed(const WindowSizes& sizes, const Shape& shape) {
  Padding padding{fixedSizes(sizes.before, -kMaxExtent, "pads"),
                  fixedSizes(sizes.after, -kMaxExtent, "pads")};
  const Extents taps = fixedSizes(sizes.taps, 1, "window's extents");
  std::vector<WindowAxis> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    padding.interior.push_back(sizes.spreads[axis] - 1);
    axes.emplace_back(taps[axis], sizes.strides[axis], sizes.dilations[axis]);
  }
  return placeWindows(shape, padding, axes);
}

/// The axis and direction, if each window reaches from one end of that axis to its own element.
std::optional<Cumulative> runningAxisOf(const WindowSizes& sizes, const Shape& shape) {
  std::optional<Cumulative> found;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (sizes.strides[axis] != 1 || sizes.spreads[axis] != 1 || sizes.dilations[axis] != 1)
      return {};
    const bool reverse = sizes.before[axis] == 0;
    if (sizes.taps[axis] == 1 && reverse && sizes.after[axis] == 0) continue;
    if (found || sizes.taps[axis] != shape[axis] || (!reverse && sizes.after[axis] != 0) ||
        sizes.before[axis] + sizes.after[axis] != shape[axis] - 1) {
      return {};
    }
    found = {.axis = axis, .reverse = reverse};
  }
  return found;
}

Value running(Builder& b, Value x, Cumulative op, ScatterMode mode) {
  const ElementType element = x.element();
  if (element == ElementType::Bool) {
    return cast(b, running(b, cast(b, x, ElementType::Uint8), op, mode), element);
  }
  op.reduction = reductionOf(mode);
  if (hasRunningForm(op.reduction)) return b.add(op, {x});
  // The minimum is the maximum in the reverse order of numbers.
  const Function mirror = isFloat(element) ? Function::Negate : Function::Not;
  return Term(b, running(b, Term(b, x).apply(mirror), op, ScatterMode::Max)).apply(mirror);
}

/// A running reduction by any body, along an axis of any length.
Values runningByLoop(Builder& b, const Reducing& reducing, Cumulative op) {
  const size_t count = reducing.inputs.tensors.size();
  LoopInputs inputs{.maxTrips = reducing.arrays.front().dim(op.axis),
                    .reversedInputs = std::vector(count, op.reverse),
                    .reversedStacks = std::vector(count, op.reverse)};
  for (size_t index = 0; index < count; ++index) {
    const Value rows = moveAxis(b, reducing.inputs.tensors[index], op.axis, 0);
    inputs.scanned.push_back(rows);
    inputs.carries.push_back(broadcastTo(b, reducing.inputs.initials[index],
                                         {rows.shape().begin() + 1, rows.shape().end()}));
  }
  const Values results = buildLoop(b, inputs, [&](Value, const Values& totals, const Values& rows) {
    const Values next =
        reducing.combiner.apply(op.reverse ? rows : totals, op.reverse ? totals : rows);
    Values twice = next;
    twice.insert(twice.end(), next.begin(), next.end());
    return twice;
  });
  Values stacks;
  for (const Value stack : std::span(results).subspan(count)) {
    stacks.push_back(moveAxis(b, stack, 0, op.axis));
  }
  return stacks;
}

Arrays reduceInWindows(Builder& b, Reducing reducing, WindowSizes sizes) {
  Values& tensors = reducing.inputs.tensors;
  if (const std::optional<Cumulative> op = runningAxisOf(sizes, tensors.front().shape())) {
    if (reducing.isPlain()) {
      for (size_t index = 0; index < tensors.size(); ++index) {
        tensors[index] = running(b, tensors[index], *op, reducing.combiner.plain[index]);
      }
      return fromParts(tensors, reducing.arrays);
    }
    if (!constantsOf(sizes.taps))
      return fromParts(runningByLoop(b, reducing, *op), reducing.arrays);
  }
  if (!constantsOf(sizes.before) || !constantsOf(sizes.after)) {
    Extents interior;
    for (int64_t& spread : sizes.spreads) interior.push_back(std::exchange(spread, 1) - 1);
    for (size_t index = 0; index < tensors.size(); ++index) {
      tensors[index] = padded(b, tensors[index], reducing.inputs.initials[index], sizes.before,
                              sizes.after, interior);
    }
    sizes.before = sizes.after = Shape(interior.size(), 0);
  }
  const Windows windows = placed(sizes, tensors.front().shape());
  return fromParts(reduceWindows(b, reducing.combiner, reducing.inputs, windows), reducing.arrays);
}

Arrays importReduceWindow(const Call& call, Builder& b) {
  return reduceInWindows(b, {call, b, call.operandCount()},
                         windowAttributes(call, call.operand(0).rank()));
}

/// Its last five operands take the place of the attributes.
Arrays importDynamicReduceWindow(const Call& call, Builder& b) {
  const size_t first = std::max<size_t>(call.operandCount(), 5) - 5;
  const int rank = call.operand(0).rank();
  WindowSizes sizes{call.dims(first, rank), fixedSizes(call.dims(first + 1, rank), 1, "strides"),
                    fixedSizes(call.dims(first + 2, rank), 1, "dilations"),
                    fixedSizes(call.dims(first + 3, rank), 1, "dilations")};
  sizes.setPadding(call.dims(first + 4, 2 * rank));
  return reduceInWindows(b, {call, b, first}, sizes);
}

Array importSelectAndScatter(const Call& call, Builder& b) {
  call.requireOperands(3);
  const Value x = call.real(0);
  const ScalarBody select = scalarBody(b, call.body(0));
  select.requireResults({ElementType::Bool});
  if (typesOf(select.trace().parameters) != Types(2, {x.element(), {}})) {
    fail("its first body must take two scalars of {}", nameOf(x.element()));
  }
  const Body scatter = call.body(1);
  const Array source = promoted(b, {call.real(1)}, scatter).front();
  const Value initial =
      asScalar(b, promoted(b, {call.real(2)}, scatter).front().real, "its initial value");
  return selectAndScatter(
      b, x, source.real, initial, placed(windowAttributes(call, x.rank()), x.shape()),
      [&](Value left, Value right) { return select.apply({left, right}).front(); },
      combinerOf(b, scatter, {source.real}));
}

Array importMap(const Call& call, Builder& b) {
  const Values arguments = partsOf(withOneShape(b, call.operands()));
  std::vector<ElementType> elements;
  for (const Value argument : arguments) elements.push_back(argument.element());
  const Values parts = ScalarBody(b, "body", onParts(call.body()), elements).apply(arguments);
  if (parts.size() != (call.resultType().isComplex ? 2 : 1)) fail("its body must give one number");
  return {parts.front(), parts.size() > 1 ? parts.back() : Value()};
}

}  // namespace

OperationTable reductionOperations() {
  return {
      {"@stablehlo.dynamic_reduce_window", importDynamicReduceWindow},
      {"stablehlo.map", importMap},
      {"stablehlo.reduce", importReduce},
      {"stablehlo.reduce_window", importReduceWindow},
      {"stablehlo.select_and_scatter", importSelectAndScatter},
  };
}

}  // namespace rlx::compiler::stablehlo
