// Operators that read or write an image at a grid of computed positions.
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/operators/standard/image/interpolation.h"
#include "compiler/onnx/operators/standard/image/windows.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// Each axis multiplies the number of gathers by two or four.
constexpr int kMaxSampledAxes = 4;

enum class Outside : uint8_t { Zeros, Border, Reflection };

struct Sampler {
  Interpolation mode = Interpolation::Linear;
  Outside outside = Outside::Zeros;
  bool alignsCorners = false;

  /// With Zeros, an index outside becomes `extent`, where the image has been padded.
  Term moveInside(Term index, Dim extent) const {
    const Term end = index.likeDim(extent);
    if (outside == Outside::Zeros) return choose((index >= 0) & (index < end), index, end);
    if (outside == Outside::Border) return clamped(index, 0, end - 1);
    const Term period = atLeast((alignsCorners ? end - 1 : end) * 2, 1);
    const Term phase = index % period;
    return atMost(phase, period - phase - (alignsCorners ? 0 : 1));
  }

  /// (image [batch, channels, spatial...], a coordinate [batch, points, 1] in pixels for each
  /// spatial axis) -> [batch, points, channels].
  Term sample(Builder& b, Value image, const std::vector<Term>& coordinates) const {
    const int rank = spatialRankOf(image);
    if (rank > kMaxSampledAxes) fail("it has over {} spatial axes, the limit", kMaxSampledAxes);
    std::vector<Taps> axes;
    Shape border(rank + 2, 0);
    for (int axis = 0; axis < rank; ++axis) {
      axes.push_back(tapsAround(coordinates[axis], mode));
      for (Tap& tap : axes.back()) tap.index = moveInside(tap.index, image.dim(axis + 2));
      if (outside == Outside::Zeros) border[axis + 1] = 1;
    }
    Value pixels =
        pad(b, moveAxis(b, image, 1, -1), scalarLike(b, 0, image), Shape(rank + 2, 0), border);
    const Shape extents(pixels.shape().begin() + 1, pixels.shape().end() - 1);
    pixels = reshape(b, pixels, {image.dim(0), product(extents), image.dim(1)});
    Value sum;
    for (const Tap& tap : combineAxes(axes, extents)) {
      const Term pixel(b, gatherTuples(b, pixels, tap.index, 1));
      if (mode == Interpolation::Nearest) return pixel;
      const Term part = pixel * tap.weight.as(pixel.element());
      sum = sum ? part + sum : part;
    }
    return {b, sum};
  }
};

Shape spatialShapeOf(Value image) {
  return {image.shape().begin() + 2, image.shape().end()};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Value importGridSample(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int rank = spatialRankOf(x);
  const Sampler sampler{node.choice<Interpolation>("mode", {{"linear", Interpolation::Linear},
                                                            {"bilinear", Interpolation::Linear},
                                                            {"nearest", Interpolation::Nearest},
                                                            {"cubic", Interpolation::Cubic},
                                                            {"bicubic", Interpolation::Cubic}}),
                        node.choice<Outside>("padding_mode", {{"zeros", Outside::Zeros},
                                                              {"border", Outside::Border},
                                                              {"reflection", Outside::Reflection}}),
                        node.flag("align_corners")};
  Shape points;
  for (int axis = 1; axis <= rank; ++axis) points.push_back(node.input(1).dim(axis));
  const Shape leading = joined({x.dim(0)}, points);
  const Term grid = asReal(b, withShape(b, node.input(1), "the grid", joined(leading, {rank})))
                        .reshaped({x.dim(0), product(points), rank});
  std::vector<Term> coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const Term shifted = Term(b, sliceAxis(b, grid, 2, rank - 1 - axis, 1)) + 1;
    const Term extent = grid.likeDim(x.dim(axis + 2));
    coordinates.push_back(sampler.alignsCorners ? shifted / 2 * (extent - 1)
                                                : (shifted * extent - 1) / 2);
  }
  const Value y = sampler.mode == Interpolation::Nearest
                      ? sampler.sample(b, x, coordinates)
                      : fromReal(sampler.sample(b, asReal(b, x), coordinates), x.element());
  return moveAxis(b, reshape(b, y, joined(leading, {x.dim(1)})), -1, 1);
}

Value importAffineGrid(const OnnxNode& node, Builder& b) {
  const Dim rows = node.input(0).dim(1);
  const Dim entries = node.input(1).count().isConstant() ? node.input(1).count() : rows + 2;
  if (entries != 4 && entries != 5)
    fail("the size must have 4 or 5 entries, not {}", entries.text());
  const Shape size = readDims(b, withShape(b, node.input(1), "the size", {entries}));
  const int rank = static_cast<int>(size.size()) - 2;
  const Dim batch = node.input(0).dim(0);
  b.require(isEqual(batch, size[0]), "theta has {} matrices for a batch of {}", {batch, size[0]});
  const Term theta = asReal(b, withShape(b, node.input(0), "theta", {batch, rank, rank + 1}));
  const auto column = [&](int index) {
    const Shape shape = joined(joined({batch}, Shape(rank, 1)), {rank});
    return Term(b, sliceAxis(b, theta, 2, index, 1)).reshaped(shape);
  };
  Term grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim extent = asExtent(b, size[axis + 2]);
    const Term twice = positions(b, extent, theta.element()) * 2;
    const Term base = node.flag("align_corners") ? twice / theta.likeDim(maxOf(extent - 1, 1)) - 1
                                                 : (twice + 1) / theta.likeDim(extent) - 1;
    grid = grid + column(rank - 1 - axis) * alongAxis(base, axis + 1, rank + 2);
  }
  return grid.as(node.input(0).element());
}

/// The places at which a window stops in an image.
struct Stops {
  Shape kernel;
  Sliding sliding;
  Shape counts;

  Stops(Builder& b, const Shape& image, Shape window, Sliding moves)
      : kernel(std::move(window)), sliding(std::move(moves)) {
    for (int axis = 0; axis < sliding.rank(); ++axis) {
      const Dim padded = image[axis] + sliding.padBefore[axis] + sliding.padAfter[axis];
      const Dim reach = (kernel[axis] - 1) * sliding.dilations[axis] + 1;
      b.require(isAtMost(reach, padded), "a window of {} doesn't fit in {}", {reach, padded});
      counts.push_back(asExtent(b, floorDivide(padded - reach, sliding.strides[axis]) + 1));
    }
  }

  /// int64[window elements, stops]: the position along `axis`, which may lie in the padding.
  Term positionsOn(Builder& b, int axis) const {
    const auto spread = [&](const Shape& shape, int64_t step) {
      const Term line = positions(b, shape[axis], ElementType::Int64);
      return Term(
          b, broadcastTo(b, alongAxis(line * line.likeDim(step), axis, sliding.rank()), shape));
    };
    const Term inWindow = spread(kernel, sliding.dilations[axis]).reshaped({product(kernel), 1});
    const Term stops = spread(counts, sliding.strides[axis]).reshaped({product(counts)});
    return inWindow + (stops - stops.likeDim(sliding.padBefore[axis]));
  }
};

Dim shareOf(Builder& b, Dim total, Dim parts, std::string_view what) {
  b.require(isLess(0, parts), text("the number of {} must be positive", what));
  const Dim share = floorDivide(total, maxOf(parts, 1));
  b.require(isEqual(share * parts, total), text("{{}} channels don't divide into {{}} {}", what),
            {total, parts});
  return share;
}

Value importDeformConv(const OnnxNode& node, Builder& b) {
  const Term x = asReal(b, node.input(0));
  const int rank = spatialRankOf(x);
  if (spatialRankOf(node.input(1)) != rank) fail("the input and the weights differ in rank");
  const Stops stops(b, spatialShapeOf(x), spatialShapeOf(node.input(1)),
                    declaredSliding(node, rank));
  const Dim batch = x.value().dim(0);
  const Dim channels = x.value().dim(1);
  const Dim outputs = node.input(1).dim(0);
  const Dim window = product(stops.kernel);
  const Dim points = product(stops.counts);
  const Dim fields = node.integer("offset_group", 1);
  const Dim fieldChannels = shareOf(b, channels, fields, "offset groups");
  const auto perStop = [&](size_t index, std::string_view name, Dim values) {
    const Shape shape = joined({batch, fields * window * values}, stops.counts);
    return asReal(b, withShape(b, node.input(index), name, shape))
        .reshaped({batch * fields, window, values, points});
  };
  const Shape sampled = {batch * fields, window * points, 1};
  std::vector<Term> coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const Term offset(b, squeeze(b, sliceAxis(b, perStop(2, "the offset", rank), 2, axis, 1), 2));
    coordinates.push_back((offset + stops.positionsOn(b, axis).as(x.element())).reshaped(sampled));
  }
  const Shape images = joined({batch * fields, fieldChannels}, spatialShapeOf(x));
  Term columns = Sampler().sample(b, x.reshaped(images), coordinates);
  if (node.hasInput(4)) columns = columns * perStop(4, "the mask", 1).reshaped(sampled);

  const Dim groups = node.integer("group", 1);
  const Dim groupChannels = shareOf(b, channels, groups, "groups");
  const Dim groupOutputs = shareOf(b, outputs, groups, "groups");
  Value rows = columns.reshaped({batch, fields, window, points, fieldChannels});
  rows = reshape(b, transpose(b, rows, {0, 3, 2, 1, 4}),
                 {batch * points, window, groups, groupChannels});
  rows = reshape(b, moveAxis(b, rows, 2, 0), {groups, batch * points, window * groupChannels});
  Value weights = withShape(b, node.input(1), "W", joined({outputs, groupChannels}, stops.kernel));
  weights = asReal(b, weights).reshaped({groups, groupOutputs, groupChannels, window});
  weights = reshape(b, transpose(b, weights, {0, 3, 2, 1}),
                    {groups, window * groupChannels, groupOutputs});
  Term y = Term(b, moveAxis(b, matMul(b, rows, weights), 0, 1))
               .reshaped(joined(joined({batch}, stops.counts), {outputs}));
  if (node.hasInput(3)) y = y + asReal(b, withShape(b, node.input(3), "B", {outputs}));
  return moveAxis(b, y.as(node.input(0).element()), -1, 1);
}

Value importCol2Im(const OnnxNode& node, Builder& b) {
  const auto extents = [&](size_t index) {
    Shape shape = inputDims(node, b, index);
    for (Dim& extent : shape) extent = asExtent(b, extent);
    return shape;
  };
  const Shape image = extents(1);
  const Shape block = extents(2);
  if (image.empty() || image.size() != block.size()) {
    fail("the image has {} axes and the block has {}", image.size(), block.size());
  }
  const int rank = static_cast<int>(image.size());
  const Stops stops(b, image, block, declaredSliding(node, rank));
  const Value x = node.input(0);
  const Dim batch = x.dim(0);
  const Dim channels = asExtent(b, shareOf(b, x.dim(1), product(block), "elements of a block"));
  const Dim count = product(block) * product(stops.counts);
  const Value columns = withShape(b, x, "the input", {batch, x.dim(1), product(stops.counts)});

  // What falls in the padding is added to one extra element, after the image.
  Term index(b, dimScalar(b, 0));
  Term isInside = index >= 0;
  for (int axis = 0; axis < rank; ++axis) {
    const Term position = stops.positionsOn(b, axis);
    const Term extent = index.likeDim(image[axis]);
    index = index * extent + position;
    isInside = isInside & (position >= 0) & (position < extent);
  }
  index = choose(isInside, index, index.likeDim(product(image))).reshaped({1, count});
  const Shape rows = {batch * channels, count};
  const Value zeros = broadcastTo(b, scalarLike(b, 0, x), {rows[0], product(image) + 1});
  const Value sums = scatterElements(b, zeros, broadcastTo(b, index, rows),
                                     reshape(b, columns, rows), 1, ScatterMode::Add);
  return reshape(b, sliceAxis(b, sums, 1, 0, product(image)), joined({batch, channels}, image));
}

}  // namespace

OperatorTable samplingGridOperators() {
  return {
      {kOnnxDomain, "AffineGrid", importAffineGrid},
      {kOnnxDomain, "Col2Im", importCol2Im},
      {kOnnxDomain, "DeformConv", importDeformConv},
      {kOnnxDomain, "GridSample", importGridSample},
  };
}

}  // namespace rlx::compiler
