#include <algorithm>
#include <utility>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/transposed_convolution.h"
#include "compiler/stablehlo/operations/products.h"
#include "compiler/stablehlo/operations/shape.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

/// Each is a product of its own in the graph.
constexpr int64_t kMaxSpelledOutTaps = 4096;

/// A convolution of x[batch, spatial..., channels] by weights[kernel..., channels / groups,
/// outputs].
class Convolver {
 public:
  Convolver(const Call& call, Builder& b, int rank) : b_(b), rank_(rank) {
    sliding_.strides = call.integers("window_strides", rank, 1, 1);
    sliding_.dilations = call.integers("rhs_dilation", rank, 1, 1);
    spreads_ = call.integers("lhs_dilation", rank, 1, 1);
    const Shape pads = call.operandCount() > 2
                           ? call.dims(2, 2 * rank)
                           : shapeOf(call.integers("padding", 2 * rank, 0, -kMaxExtent));
    for (size_t index = 0; index < pads.size(); ++index) {
      (index % 2 == 0 ? sliding_.padBefore : sliding_.padAfter).push_back(pads[index]);
    }
  }

  Value apply(Value x, Value weights, int64_t groups) const {
    b_.require(isEqual(x.dim(-1), weights.dim(-2) * groups),
               "the input has {} features, but the kernel takes {} in each of {} groups",
               {x.dim(-1), weights.dim(-2), groups});
    Shape shape = {x.dim(0)};
    for (int axis = 0; axis < rank_; ++axis) {
      const Dim spread = maxOf((x.dim(1 + axis) - 1) * spreads_[axis] + 1, 0);
      const Dim room =
          sliding_.padBefore[axis] + spread + sliding_.padAfter[axis] - reach(weights, axis);
      shape.push_back(maxOf(floorDivide(room, sliding_.strides[axis]) + 1, 0));
    }
    shape.push_back(weights.dim(-1));
    if (x.count() == 0 || weights.count() == 0) return zeros(b_, {x.element()}, shape).real;
    if (const Value result = asTransposed(x, weights, groups, shape)) return result;
    const ElementType element = x.element();
    if (!isFloat(element)) {
      // Sums of the products of 16-bit integers are exact in float64, for any kernel that fits.
      const ElementType wide =
          elementSize(element) <= 2 ? ElementType::Float64 : computeTypeOf(element);
      x = cast(b_, x, wide);
      weights = cast(b_, weights, wide);
    }
    Value result = direct(x, weights, groups, shape);
    if (!isFloat(element)) result = cast(b_, cast(b_, result, computeTypeOf(element)), element);
    return reshape(b_, result, shape);
  }

 private:
  Dim reach(Value weights, int axis) const {
    return (weights.dim(axis) - 1) * sliding_.dilations[axis] + 1;
  }

  bool hasKernel(Value x) const {
    return isFloat(x.element()) && x.rank() > 2 && x.rank() - 2 <= cpu::kWindowAxes;
  }

  /// A spread input would be mostly zeros, which the transposed convolution never multiplies.
  Value asTransposed(Value x, Value weights, int64_t groups, const Shape& shape) const {
    const Extents ones(rank_, 1);
    if (!hasKernel(x) || spreads_ == ones || sliding_.strides != ones) return {};
    TransposedSliding transposed{.strides = spreads_, .dilations = sliding_.dilations};
    for (int axis = 0; axis < rank_; ++axis) {
      transposed.starts.push_back(reach(weights, axis) - 1 - sliding_.padBefore[axis]);
      transposed.extents.push_back(shape[1 + axis]);
      if (transposed.starts.back().range().lower < 0) return {};
    }
    const Dim outputs = floorDivide(weights.dim(-1), groups);
    Shape split(weights.shape().begin(), weights.shape().end() - 1);
    split.insert(split.end(), {groups, outputs});
    Shape target = {x.dim(-1), outputs};
    target.insert(target.end(), split.begin(), split.begin() + rank_);
    const Value flipped =
        reshape(b_, reversed(b_, widened(b_, weights), axisRange(0, rank_)), split);
    const Value turned =
        permuted(b_, flipped, joined({rank_ + 1, rank_, rank_ + 2}, axisRange(0, rank_)));
    return cast(
        b_, convolveTransposed(b_, widened(b_, x), reshape(b_, turned, target), transposed, groups),
        x.element());
  }

  Value direct(Value x, Value weights, int64_t groups, const Shape& shape) const {
    // The kernel adds a border by itself, but neither cuts nor spreads.
    Sliding sliding = sliding_;
    Shape before(x.rank(), 0);
    Shape after(x.rank(), 0);
    Extents interior(x.rank(), 0);
    for (int axis = 0; axis < rank_; ++axis) {
      const auto takeOver = [&](Dim& pad) {
        return hasKernel(x) && pad.range().lower >= 0 ? Dim(0) : std::exchange(pad, 0);
      };
      before[1 + axis] = takeOver(sliding.padBefore[axis]);
      after[1 + axis] = takeOver(sliding.padAfter[axis]);
      interior[1 + axis] = spreads_[axis] - 1;
    }
    const Value zero = scalarLike(b_, 0, x);
    const auto cuts = [](Dim pad) { return pad.range().lower < 0; };
    if (std::ranges::any_of(before, cuts) || std::ranges::any_of(after, cuts)) {
      // A cut may reach past the input, into the border on the other side.
      for (int axis = 0; axis < rank_; ++axis) {
        before[1 + axis] = before[1 + axis] + std::exchange(sliding.padBefore[axis], 0);
        after[1 + axis] = after[1 + axis] + std::exchange(sliding.padAfter[axis], 0);
      }
    }
    int64_t tapsLeft = kMaxSpelledOutTaps;
    return byTaps(padded(b_, x, zero, before, after, interior), weights, sliding, groups, shape,
                  tapsLeft);
  }

  /// What has no kernel, as a sum over the taps of its first axis, which joins the batch.
  Value byTaps(Value x, Value weights, Sliding sliding, int64_t groups, const Shape& shape,
               int64_t& tapsLeft) const {
    if (hasKernel(x)) return convolve(b_, x, weights, sliding, groups);
    if (x.rank() == 2) {
      const Shape columns = {weights.dim(0), groups, floorDivide(weights.dim(1), groups)};
      const Value rows = reshape(b_, x, {x.dim(0), groups, weights.dim(0)});
      const Value products = matMul(b_, permuted(b_, rows, {1, 0, 2}),
                                    permuted(b_, reshape(b_, weights, columns), {1, 0, 2}));
      return reshape(b_, permuted(b_, products, {1, 0, 2}), shape);
    }
    const int64_t taps = fixedSizes({weights.dim(0)}, 1, "kernel's extents").front();
    tapsLeft -= taps;
    if (tapsLeft < 0) {
      fail("with wide integers or over {} spatial axes, a kernel may have {} taps",
           cpu::kWindowAxes, kMaxSpelledOutTaps);
    }
    const auto withoutFirst = [](auto& list) {
      const auto first = list.front();
      list.erase(list.begin());
      return first;
    };
    const int64_t stride = withoutFirst(sliding.strides);
    const int64_t dilation = withoutFirst(sliding.dilations);
    withoutFirst(sliding.padBefore);
    withoutFirst(sliding.padAfter);
    const auto merged = [&](Shape extents) {
      withoutFirst(extents);
      extents.front() = shape[0] * shape[1];
      return extents;
    };
    Value sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Value rows = sliceAxis(b_, x, 1, Dim(tap) * dilation, shape[1], stride);
      const Value term = byTaps(reshape(b_, rows, merged(rows.shape())),
                                squeeze(b_, sliceAxis(b_, weights, 0, tap, 1), 0), sliding, groups,
                                merged(shape), tapsLeft);
      sum = sum ? add(b_, sum, term) : term;
    }
    return reshape(b_, sum, shape);
  }

  Builder& b_;
  int rank_;
  Sliding sliding_;
  Extents spreads_;
};

/// The axes of one tensor in the order that `Convolver` has them.
Permutation layoutOf(const Call& call, std::string_view tensor, int rank) {
  const auto axis = [&](std::string_view role) {
    return call.axis(text("{}_{}_dimension", tensor, role), rank);
  };
  const std::vector<int> spatial = call.axes(text("{}_spatial_dimensions", tensor), rank);
  const Permutation order = tensor == "kernel"
                                ? joined(spatial, {axis("input_feature"), axis("output_feature")})
                                : joined({axis("batch")}, spatial, {axis("feature")});
  if (!otherAxes(rank, order).empty()) fail("its dimension numbers must list each {} axis", tensor);
  return order;
}

/// Groups of the batch are groups of features, once they lie beside those.
Value batchGroupsAsFeatures(Builder& b, Value x, int64_t groups) {
  if (groups == 1) return x;
  Shape shape = x.shape();
  shape.front() = floorDivide(x.dim(0), groups);
  Shape split = shape;
  split.insert(split.begin(), groups);
  shape.back() = shape.back() * groups;
  return reshape(b, moveAxis(b, reshape(b, x, split), 0, -2), shape);
}

Array importConvolution(const Call& call, Builder& b) {
  const int rank = call.operand(0).rank();
  if (rank < 2 || call.operand(1).rank() != rank)
    fail("its operands must have one rank, of 2 or more");
  const Convolver convolver(call, b, rank - 2);
  const int64_t featureGroups = call.integers("feature_group_count", 1, 1, 1).front();
  const int64_t batchGroups = call.integers("batch_group_count", 1, 1, 1).front();
  if (featureGroups > 1 && batchGroups > 1)
    fail("it can't have groups of both features and batches");
  std::vector<int> flipped = axisRange(0, rank - 2);
  const Extents reversal = call.integers("window_reversal", rank - 2, 0, 0);
  std::erase_if(flipped, [&](int axis) { return reversal[axis] == 0; });
  return bilinear(call, b, [&](Value x, Value kernel) {
    x = batchGroupsAsFeatures(b, transpose(b, x, layoutOf(call, "input", rank)), batchGroups);
    kernel = reversed(b, transpose(b, kernel, layoutOf(call, "kernel", rank)), flipped);
    const Value y = convolver.apply(x, kernel, featureGroups * batchGroups);
    return transpose(b, y, inverse(layoutOf(call, "output", rank)));
  });
}

}  // namespace

OperationTable convolutionOperations() {
  return {
      {"stablehlo.convolution", importConvolution},
      {"stablehlo.dynamic_conv", importConvolution},
  };
}

}  // namespace rlx::compiler::stablehlo
