// Pooling over regions of interest. A loop takes one region a trip, since each region decides how
// many pixels its bins cover. Inside it, tensors are [bin rows, bin columns, sample rows, sample
// columns, channels].
#include <functional>

#include "compiler/error.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/standard/image/interpolation.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// Takes a box (x1, y1, x2, y2), and a function that reads its image at flattened positions. Gives
/// the bins, with one sample each.
using PixelReader = std::function<Term(Term index)>;
using RegionPooler = std::function<Value(Term box, const PixelReader& read)>;

Value poolRegions(Builder& b, Value x, Term boxes, Term images, const RegionPooler& poolOne) {
  if (x.rank() != 4) fail("the input is {}, but must have rank 4", x.type().text());
  const Value pixels = flatten(b, moveAxis(b, asReal(b, x), 1, -1), 3);
  const Term image = checkedIndices(images, x.dim(0));
  LoopInputs inputs;
  inputs.maxTrips = boxes.value().dim(0);
  inputs.scanned = {boxes, image * image.likeDim(x.dim(2) * x.dim(3))};
  const Values stacks =
      buildLoop(b, inputs, [&](Value /*trip*/, const Values& /*carries*/, const Values& rows) {
        const auto read = [&](Term index) {
          return Term(b, gather(b, pixels, index + rows[1], 0));
        };
        return Values{dropAxes(b, poolOne({b, rows[0]}, read), {2, 3})};
      });
  return moveAxis(b, cast(b, stacks.front(), x.element()), -1, 1);
}

/// [bins, samples] of the rows (axis 0) or columns (axis 1), placed among the four leading axes.
Term placed(Term table, int axis) {
  Shape shape(4, 1);
  shape[axis] = table.value().dim(0);
  shape[axis + 2] = table.value().dim(1);
  return table.reshaped(shape);
}

int64_t positiveBins(int64_t bins) {
  if (bins < 1) fail("the pooled shape must be positive");
  return bins;
}

/// The two taps of each sample along one axis. For a mean, their weights include its divisor.
Taps alignedTaps(const OnnxNode& node, Term box, int axis, bool takesMean) {
  Builder& b = box.builder();
  const bool isHalfPixel =
      node.opset() >= 16 &&
      node.choiceIndex("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const Term corners = box * node.real("spatial_scale", 1) - (isHalfPixel ? 0.5 : 0);
  const Term start = entryOf(corners, 1 - axis);
  const Term length = entryOf(corners, 3 - axis) - start;
  const int64_t bins = positiveBins(node.integer(axis == 0 ? "output_height" : "output_width", 1));
  const Term binSize = (isHalfPixel ? length : atLeast(length, 1)) / box.likeDim(bins);
  const int64_t ratio = node.integer("sampling_ratio", 0);
  const Term wanted = ratio > 0 ? box.likeDim(ratio) : binSize.apply(Function::Ceil);
  const Term count = atLeast(wanted, 1);

  const Term binStarts = start + positions(b, bins, box.element()).reshaped({bins, 1}) * binSize;
  const Term offsets = (positions(b, extentFrom(count), box.element()) + 0.5) * binSize / count;
  const Term coordinate = placed(binStarts + offsets, axis);
  const Term extent = box.likeDim(node.input(0).dim(axis + 2));
  const Term counts = (wanted > 0) & (coordinate >= -1) & (coordinate <= extent);
  Taps taps = tapsAround(clamped(coordinate, 0, extent - 1), Interpolation::Linear);
  for (Tap& tap : taps) {
    tap.index = atMost(tap.index, (extent - 1).as(ElementType::Int64));
    tap.weight = choose(counts, takesMean ? tap.weight / count : tap.weight, 0);
  }
  return taps;
}

Value importRoiAlign(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Dim regions = node.input(1).dim(0);
  const bool takesMean = node.choiceIndex("mode", {"avg", "max"}) == 0;
  const auto poolOne = [&](Term box, const PixelReader& read) {
    const std::vector<Taps> axes = {alignedTaps(node, box, 0, takesMean),
                                    alignedTaps(node, box, 1, takesMean)};
    // ONNX's maximum is over the weighted corners, not over the interpolated samples.
    Value samples;
    for (const Tap& tap : combineAxes(axes, {x.dim(2), x.dim(3)})) {
      const Term part = read(tap.index) * unsqueeze(b, tap.weight, 4);
      samples = samples
                    ? applyFunction(b, takesMean ? Function::Add : Function::Max, {samples, part})
                    : part.value();
    }
    return reduce(b, samples, takesMean ? Reduction::Sum : Reduction::Max, {2, 3});
  };
  return poolRegions(b, x, asReal(b, withShape(b, node.input(1), "rois", {regions, 4})),
                     {b, withShape(b, node.input(2), "batch_indices", {regions})}, poolOne);
}

struct Coverage {
  Term index;  ///< A bin with fewer pixels than the others repeats its last.
  Term isEmpty;
};

Coverage coverageOf(const OnnxNode& node, Term box, int axis, int64_t bins) {
  Builder& b = box.builder();
  const Term scaled = box * node.real("spatial_scale", 1);
  // Halves round away from zero.
  const Term corners =
      (scaled.apply(Function::Abs) + 0.5).apply(Function::Floor) * scaled.apply(Function::Sign);
  const Term start = entryOf(corners, 1 - axis);
  const Term binSize = atLeast(entryOf(corners, 3 - axis) - start + 1, 1) / box.likeDim(bins);
  const Term bin = positions(b, bins, box.element()).reshaped({bins, 1});
  const auto edge = [&](Term offset) {
    const Term whole = (offset + start).as(ElementType::Int64);
    return clamped(whole, 0, whole.likeDim(node.input(0).dim(axis + 2)));
  };
  const Term first = edge((bin * binSize).apply(Function::Floor));
  const Term end = edge(((bin + 1) * binSize).apply(Function::Ceil));
  const Dim widest = extentFrom(atLeast({b, reduce(b, end - first, Reduction::Max, {0})}, 1));
  const Term index = atLeast(atMost(first + iota(b, widest), end - 1), 0);
  return {placed(index, axis), placed(end <= first, axis)};
}

Value importMaxRoiPool(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Extents bins = node.integers("pooled_shape");
  if (bins.size() != 2) fail("its attribute \"pooled_shape\" has {} entries, not 2", bins.size());
  const Term rois = asReal(b, withShape(b, node.input(1), "rois", {node.input(1).dim(0), 5}));
  const auto poolOne = [&](Term box, const PixelReader& read) {
    const Coverage rows = coverageOf(node, box, 0, positiveBins(bins[0]));
    const Coverage columns = coverageOf(node, box, 1, positiveBins(bins[1]));
    const Term samples = read(rows.index * rows.index.likeDim(x.dim(3)) + columns.index);
    return where(b, unsqueeze(b, rows.isEmpty | columns.isEmpty, 4), samples.like(0),
                 reduce(b, samples, Reduction::Max, {2, 3}));
  };
  return poolRegions(b, x, {b, sliceAxis(b, rois, 1, 1, 4)},
                     {b, squeeze(b, sliceAxis(b, rois, 1, 0, 1), 1)}, poolOne);
}

}  // namespace

OperatorTable roiOperators() {
  return {{kOnnxDomain, "MaxRoiPool", importMaxRoiPool}, {kOnnxDomain, "RoiAlign", importRoiAlign}};
}

}  // namespace rlx::compiler
