// Pooling over regions of interest. A loop takes one region a trip, since each region decides how
// many pixels its bins cover. Inside it, tensors are [bin rows, bin columns, sample rows, sample
// columns, channels].
#include <functional>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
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
  // The leading axis keeps the regions' gathers from being batched, which would take their memory
  // many times over.
  const Value pixels = unsqueeze(b, flatten(b, moveAxis(b, asReal(b, x), 1, -1), 3), 0);
  const Term image = checkedIndices(images, x.dim(0));
  LoopInputs inputs;
  inputs.maxTrips = boxes.value().dim(0);
  inputs.scanned = {boxes, image * image.likeDim(x.dim(2) * x.dim(3))};
  const Values stacks =
      buildLoop(b, inputs, [&](Value /*trip*/, const Values& /*carries*/, const Values& rows) {
        const auto read = [&](Term index) {
          return Term(b, squeeze(b, gather(b, pixels, index + rows[1], 1), 0));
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

/// The samples of each bin along one axis, as [bins, samples].
struct Samples {
  Taps taps;  ///< The pixel below each, and the one above. A sample outside has no weight.
  Term count;
  bool areAdjacent;  ///< Whether they are at most a pixel apart.
};

Samples samplesOf(const OnnxNode& node, Term box, int axis) {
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
  const Term coordinate = binStarts + offsets;
  const Term extent = box.likeDim(node.input(0).dim(axis + 2));
  const Term counts = (wanted > 0) & (coordinate >= -1) & (coordinate <= extent);
  Taps taps = tapsAround(clamped(coordinate, 0, extent - 1), Interpolation::Linear);
  for (Tap& tap : taps) {
    tap.index = atMost(tap.index, (extent - 1).as(ElementType::Int64));
    tap.weight = choose(counts, tap.weight, 0);
  }
  return {taps, count, ratio <= 0};
}

/// The pixels that each bin reads along one axis, as [bins, pixels]. Adjacent samples share theirs,
/// so each is listed once with its weights joined, and no bin lists more than the image has.
Tap pixelsOf(const Samples& samples, Dim extent, ScatterMode joining) {
  Builder& b = samples.count.builder();
  const Tap& below = samples.taps[0];
  const Tap& above = samples.taps[1];
  const Term index(b, concat(b, {below.index, above.index}, 1));
  const Term weight(b, concat(b, {below.weight, above.weight}, 1));
  if (!samples.areAdjacent) return {index, weight};

  const Dim count = below.index.value().dim(1);
  const Dim width = minOf(count + 1, extent);
  const Term first(b, reduce(b, below.index, Reduction::Min, {1}));
  const Term place = atMost(index - first, index.likeDim(width - 1));
  const Value neutral = broadcastTo(b, weight.like(joining == ScatterMode::Min ? 1 : 0),
                                    {index.value().dim(0), width});
  const Term joined(b, scatterElements(b, neutral, place, weight, 1, joining));
  // A bin with fewer pixels than the others repeats its last: in a sum, without weight.
  const Term own = atMost({b, reduce(b, place, Reduction::Max, {1})}, iota(b, width));
  if (joining == ScatterMode::Add) return {first + own, joined};
  return {first + own, {b, gatherElements(b, joined, own, 1)}};
}

/// Every pixel of every bin, in the order [bin rows, bin columns, pixel rows, pixel columns].
Tap pixelsOf(const Samples& rows, const Samples& columns, Value x, ScatterMode joining) {
  const auto along = [&](const Samples& samples, int axis) {
    const Tap pixels = pixelsOf(samples, x.dim(axis + 2), joining);
    const Term weight = joining == ScatterMode::Add ? pixels.weight / samples.count : pixels.weight;
    return Taps{{placed(pixels.index, axis), placed(weight, axis)}};
  };
  return combineAxes({along(rows, 0), along(columns, 1)}, {x.dim(2), x.dim(3)}).front();
}

Value importRoiAlign(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Dim regions = node.input(1).dim(0);
  const bool takesMean = node.choiceIndex("mode", {"avg", "max"}) == 0;
  const auto poolOne = [&](Term box, const PixelReader& read) {
    const Samples rows = samplesOf(node, box, 0);
    const Samples columns = samplesOf(node, box, 1);
    if (takesMean) {
      const Tap pixels = pixelsOf(rows, columns, x, ScatterMode::Add);
      const Shape shape = pixels.index.value().shape();
      const Dim bins = shape[0] * shape[1];
      const Dim each = shape[2] * shape[3];
      const Value means = matMul(b, pixels.weight.reshaped({bins, 1, each}),
                                 read(pixels.index).reshaped({bins, each, x.dim(1)}));
      return reshape(b, means, {shape[0], shape[1], 1, 1, x.dim(1)});
    }
    // ONNX's maximum is over the weighted corners, not over the interpolated samples. A pixel does
    // best with its greatest weight or, if it is negative, with its least.
    const Tap most = pixelsOf(rows, columns, x, ScatterMode::Max);
    const Tap least = pixelsOf(rows, columns, x, ScatterMode::Min);
    const Term values = read(most.index);
    const Term best =
        atLeast(values * unsqueeze(b, most.weight, 4), values * unsqueeze(b, least.weight, 4));
    return reduce(b, best, Reduction::Max, {2, 3});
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
