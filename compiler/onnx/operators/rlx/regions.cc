// The ai.rlx operators that take a body over scalars, and the slicing and padding that go with
// them. docs/rlx-operators.md defines them. All are expressed in the existing primitives.
#include <optional>

#include "compiler/compose/elements.h"
#include "compiler/compose/reduce.h"
#include "compiler/compose/scalar_body.h"
#include "compiler/compose/scatter.h"
#include "compiler/compose/sort.h"
#include "compiler/compose/windows.h"
#include "compiler/error.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/node_call.h"
#include "compiler/onnx/operators/standard/image/windows.h"
#include "compiler/onnx/registry.h"
#include "kernels/cpu/ordering/keys.h"

namespace rlx::compiler {
namespace {

ScalarBody::Import graphOnScalars(const OnnxNode& node, Builder& b, const std::string& attribute) {
  return [&node, &b, attribute](const Values& scalars) {
    Values results;
    const Items arguments(scalars.begin(), scalars.end());
    for (const Item& item : node.call().importGraph(attribute, 0, arguments)) {
      results.push_back(asScalar(b, item.tensor(), text("a result of its {}", attribute)));
    }
    return results;
  };
}

ScalarBody importBody(const OnnxNode& node, Builder& b, const std::string& attribute,
                      const std::vector<ElementType>& parameters) {
  return {b, text("graph \"{}\"", attribute), graphOnScalars(node, b, attribute), parameters};
}

Combiner importCombiner(const OnnxNode& node, Builder& b, const std::string& attribute,
                        const Values& tensors) {
  return combinerFor(b, text("graph \"{}\"", attribute), graphOnScalars(node, b, attribute),
                     tensors);
}

Reduced reducedInputs(const OnnxNode& node, Builder& b) {
  const Values inputs = node.inputs();
  const auto count = std::ssize(inputs) / 2;
  if (inputs.size() % 2 != 0) {
    fail("it has {} inputs, but takes tensors and then an initial value for each", inputs.size());
  }
  Reduced reduced{.tensors = withOneShape(b, {inputs.begin(), inputs.begin() + count})};
  for (int64_t index = 0; index < count; ++index) {
    reduced.initials.push_back(scalarInput(node, b, count + index));
    TypeRule::requireElement(reduced.initials.back(), inputs[index].element());
  }
  return reduced;
}

/// A list of `count` integers, each at least `least` and small enough for an extent. Where the
/// attribute is absent they are all `fallback`.
Extents boundedList(const OnnxNode& node, std::string_view name, int count, int64_t fallback,
                    int64_t least) {
  Extents entries = listOf(node, name, count, fallback);
  for (const int64_t entry : entries) {
    if (entry >= least && entry <= kMaxExtent) continue;
    fail("its attribute \"{}\" holds {}, which is outside [{}, 2^40]", name, entry, least);
  }
  return entries;
}

/// From the attribute "pads": for each axis the amount before, then for each the amount after.
Padding edgePadding(const OnnxNode& node, int rank) {
  const Extents pads = boundedList(node, "pads", 2 * rank, 0, -kMaxExtent);
  return {{pads.begin(), pads.begin() + rank}, {pads.begin() + rank, pads.end()}, Extents(rank, 0)};
}

Windows windowsOf(const OnnxNode& node, Value x) {
  const int rank = x.rank();
  const auto positive = [&](std::string_view name) { return boundedList(node, name, rank, 1, 1); };
  const Extents taps = positive("window_shape");
  const Extents strides = positive("strides");
  const Extents dilations = positive("window_dilations");
  const Extents spreads = positive("base_dilations");
  Padding padding = edgePadding(node, rank);
  std::vector<WindowAxis> axes;
  for (int axis = 0; axis < rank; ++axis) {
    padding.interior[axis] = spreads[axis] - 1;
    axes.emplace_back(taps[axis], strides[axis], dilations[axis]);
  }
  return placeWindows(x.shape(), padding, axes);
}

/// What the sorting kernel can do.
struct SortKey {
  size_t tensor = 0;
  bool isReversed = false;
};

std::optional<SortKey> plainKeyOf(const ScalarBody& comparator, const Values& tensors) {
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (!cpu::isOrderable(tensors[index].element())) continue;
    if (comparator.computes(0, Function::Less, 2 * index, 2 * index + 1)) return {{index, false}};
    if (comparator.computes(0, Function::Less, 2 * index + 1, 2 * index)) return {{index, true}};
  }
  return {};
}

Values importMap(const OnnxNode& node, Builder& b) {
  const Values inputs = node.inputs();
  std::vector<ElementType> elements;
  for (const Value input : inputs) elements.push_back(input.element());
  return importBody(node, b, "body", elements).apply(inputs);
}

Values importCustomReduce(const OnnxNode& node, Builder& b) {
  const Reduced inputs = reducedInputs(node, b);
  const Combiner combiner = importCombiner(node, b, "body", inputs.tensors);
  const int rank = inputs.tensors.front().rank();
  return reduceBy(
      b, combiner, inputs,
      node.has("axes") ? normalizeAxes(node.integers("axes"), rank) : axisRange(0, rank));
}

Values importReduceWindow(const OnnxNode& node, Builder& b) {
  const Reduced inputs = reducedInputs(node, b);
  const Combiner combiner = importCombiner(node, b, "body", inputs.tensors);
  return reduceWindows(b, combiner, inputs, windowsOf(node, inputs.tensors.front()));
}

Value importSelectAndScatter(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Value initial = scalarInput(node, b, 2);
  const ScalarBody select = importBody(node, b, "select", {x.element(), x.element()});
  select.requireResults({ElementType::Bool});
  const Combiner scatter = importCombiner(node, b, "scatter", {initial});
  TypeRule::requireElement(node.input(1), initial.element());
  const auto prefersLeft = [&](Value left, Value right) {
    return select.apply({left, right}).front();
  };
  return selectAndScatter(b, x, node.input(1), initial, windowsOf(node, x), prefersLeft, scatter);
}

Values importSliceScatter(const OnnxNode& node, Builder& b) {
  const Values inputs = node.inputs();
  const auto count = std::ssize(inputs) / 2;
  if (count == 0 || inputs.size() % 2 == 0) {
    fail("it has {} inputs, but takes tensors, their indices, and updates for each tensor",
         inputs.size());
  }
  const Values targets = withOneShape(b, {inputs.begin(), inputs.begin() + count});
  const Values updates = withOneShape(b, {inputs.end() - count, inputs.end()});
  const Value indices = asIndices(b, inputs[count]);
  if (indices.rank() == 0) fail("its indices need a last axis that lists the coordinates");
  const auto axesOf = [&](std::string_view name, int rank) {
    return normalizeAxes(node.integers(name), rank);
  };
  const int rank = targets.front().rank();
  const ScatterAxes axes{.indexed = axesOf("scatter_dims_to_operand_dims", rank),
                         .targetBatch = axesOf("operand_batching_dims", rank),
                         .indexBatch = axesOf("scatter_indices_batching_dims", indices.rank() - 1),
                         .inserted = axesOf("inserted_window_dims", rank),
                         .updateWindow = axesOf("update_window_dims", updates.front().rank())};
  const Combiner combiner = node.has("body")
                                ? importCombiner(node, b, "body", targets)
                                : Combiner{.plain = std::vector(count, ScatterMode::Replace)};
  const bool clips = node.choice<bool>("mode", {{"drop", false}, {"clip", true}});
  return scatterSlices(b, combiner, targets, indices, updates, axes, clips);
}

Values importSort(const OnnxNode& node, Builder& b) {
  const Values tensors = withOneShape(b, node.inputs());
  const int axis = node.axis("axis", -1);
  const bool descending = node.flag("descending");
  if (!node.has("comparator")) return sortByKey(b, tensors, 0, axis, descending);
  std::vector<ElementType> parameters;
  for (const Value tensor : tensors) parameters.insert(parameters.end(), 2, tensor.element());
  const ScalarBody body = importBody(node, b, "comparator", parameters);
  body.requireResults({ElementType::Bool});
  if (const std::optional<SortKey> key = plainKeyOf(body, tensors)) {
    return sortByKey(b, tensors, key->tensor, axis, descending != key->isReversed);
  }
  const Comparator comparator = [&](const Values& pairs) { return body.apply(pairs).front(); };
  return sortBy(b, tensors, comparator, axis, descending);
}

/// One for each axis of input 0.
Values startsInput(const OnnxNode& node, Builder& b, size_t index) {
  const Value given = node.input(index);
  const int rank = node.input(0).rank();
  b.require(isEqual(given.count(), rank), "it has {} starts for {} axes", {given.count(), rank});
  return elementsOf(b, reshape(b, given, {rank}));
}

Value importDynamicSlice(const OnnxNode& node, Builder& b) {
  Shape sizes = inputDims(node, b, 2);
  for (Dim& size : sizes) size = asExtent(b, size);
  return dynamicSlice(b, node.input(0), startsInput(node, b, 1), sizes);
}

Value importDynamicUpdateSlice(const OnnxNode& node, Builder& b) {
  return dynamicUpdateSlice(b, node.input(0), node.input(1), startsInput(node, b, 2));
}

Value importInteriorPad(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  Padding padding = edgePadding(node, x.rank());
  padding.interior = boundedList(node, "interior", x.rank(), 0, 0);
  return applyPadding(b, x, scalarInput(node, b, 1), padding);
}

}  // namespace

OperatorTable regionOperators() {
  return {
      {kRlxDomain, "DynamicSlice", importDynamicSlice},
      {kRlxDomain, "DynamicUpdateSlice", importDynamicUpdateSlice},
      {kRlxDomain, "Map", importMap},
      {kRlxDomain, "Pad", importInteriorPad},
      {kRlxDomain, "Reduce", importCustomReduce},
      {kRlxDomain, "ReduceWindow", importReduceWindow},
      {kRlxDomain, "Scatter", importSliceScatter},
      {kRlxDomain, "SelectAndScatter", importSelectAndScatter},
      {kRlxDomain, "Sort", importSort},
  };
}

}  // namespace rlx::compiler
