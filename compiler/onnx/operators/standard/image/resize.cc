// Resize and Upsample. Axes are resized one at a time, each by gathers and a weighted sum whose
// tables become constants where the shapes are.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/error.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/operators/standard/image/interpolation.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

enum class Mapping : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  HalfPixelForNearest,
  Crop,
};

/// `ByScale` is the rule before opset 11: down when enlarging, up when shrinking.
enum class Rounding : uint8_t { PreferFloor, PreferCeil, Floor, Ceil, ByScale };

/// With this many channels, copying whole pixels beats copying elements.
constexpr int64_t kManyChannels = 8;

struct AxisResize {
  int axis;
  Dim from;
  Dim to;
  Term scale;
  std::optional<int64_t> wholeScale;  ///< Where it is known to be a whole number.
  Value cropStart;
  Value cropEnd;
};

class Resizer {
 public:
  Resizer(const OnnxNode& node, Builder& b);
  Value build();

 private:
  /// Null where it is absent or empty.
  Value listInput(size_t index) const;
  Term real(Dim number) const { return {b_, dimScalar(b_, number, real_)}; }
  std::vector<AxisResize> planByScales(Value scales, const std::vector<int>& axes) const;
  std::vector<AxisResize> planBySizes(const std::vector<int>& axes) const;
  std::vector<AxisResize> plan() const;

  /// Where in the input each element of the output lies.
  Term coordinates(const AxisResize& resize) const;
  Term rounded(Term coordinate, const AxisResize& resize) const;
  Term pick(Value x, Term index, const AxisResize& resize) const;
  bool onlyRepeats(const AxisResize& resize) const;
  Value repeat(Value x, const std::vector<AxisResize>& resizes) const;
  Value enlargeLinearly(Value x, const AxisResize& resize, int64_t factor) const;
  Value interpolate(Value x, const AxisResize& resize) const;
  bool filtersWidely(const AxisResize& resize) const;
  Value filterWidely(Value x, const AxisResize& resize) const;
  Value resizeAxis(Value x, const AxisResize& resize) const;
  Value fillOutsideCrop(Value y, const AxisResize& resize) const;

  const OnnxNode& node_;
  Builder& b_;
  Value x_;
  /// Of coordinates. ONNX Runtime's are float32 too, which decides the ties of nearest.
  ElementType real_;
  Interpolation mode_;
  Mapping mapping_ = Mapping::Asymmetric;
  Rounding rounding_ = Rounding::ByScale;
};

Resizer::Resizer(const OnnxNode& node, Builder& b)
    : node_(node),
      b_(b),
      x_(node.input(0)),
      real_(x_.element() == ElementType::Float64 ? ElementType::Float64 : ElementType::Float32),
      mode_(node.choice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                                {"linear", Interpolation::Linear},
                                                {"bilinear", Interpolation::Linear},
                                                {"cubic", Interpolation::Cubic}})) {
  if (node.opset() < 11 || node.opType() == "Upsample") return;
  mapping_ = node.choice<Mapping>("coordinate_transformation_mode",
                                  {{"half_pixel", Mapping::HalfPixel},
                                   {"half_pixel_symmetric", Mapping::HalfPixelSymmetric},
                                   {"pytorch_half_pixel", Mapping::PytorchHalfPixel},
                                   {"align_corners", Mapping::AlignCorners},
                                   {"asymmetric", Mapping::Asymmetric},
                                   {"tf_half_pixel_for_nn", Mapping::HalfPixelForNearest},
                                   {"tf_crop_and_resize", Mapping::Crop}});
  rounding_ = node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::PreferFloor},
                                                     {"round_prefer_ceil", Rounding::PreferCeil},
                                                     {"floor", Rounding::Floor},
                                                     {"ceil", Rounding::Ceil}});
}

Value Resizer::listInput(size_t index) const {
  return node_.hasInput(index) && node_.input(index).count() != 0 ? node_.input(index) : Value();
}

std::vector<AxisResize> Resizer::planByScales(Value scales, const std::vector<int>& axes) const {
  const Term list(b_, withShape(b_, scales, "scales", {std::ssize(axes)}));
  std::vector<AxisResize> resizes;
  for (const int axis : axes) {
    const Term scale = entryOf(list, std::ssize(resizes)).as(ElementType::Float32);
    b_.require(readDims(b_, scale > 0).front(), "the scale of axis {} is not positive", {axis});
    AxisResize resize{axis, x_.dim(axis), 0, scale.as(real_), {}, {}, {}};
    // A scale with a short binary fraction gives an extent that later shapes can be compared with.
    constexpr int64_t kUnit = 64;
    const double units = splatOf(scale).value_or(0) * kUnit;
    if (units >= 1 && units <= kUnit * kUnit && units == std::floor(units)) {
      const auto whole = static_cast<int64_t>(units);
      const int64_t common = std::gcd(whole, kUnit);
      resize.to = floorDivide(resize.from * (whole / common), kUnit / common);
      if (common == kUnit) resize.wholeScale = whole / kUnit;
    } else {
      resize.to = extentFrom(scale * scale.likeDim(resize.from));
    }
    resizes.push_back(resize);
  }
  return resizes;
}

std::vector<AxisResize> Resizer::planBySizes(const std::vector<int>& axes) const {
  const Shape sizes = readDims(b_, withShape(b_, node_.input(3), "sizes", {std::ssize(axes)}));
  std::vector<AxisResize> resizes;
  for (const int axis : axes) {
    const Dim from = x_.dim(axis);
    const Dim to = asExtent(b_, sizes[resizes.size()]);
    resizes.push_back({axis, from, to, real(to) / real(from), {}, {}, {}});
  }
  const size_t policy =
      node_.choiceIndex("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) {
    for (AxisResize& resize : resizes) {
      const Dim factor =
          resize.to == resize.from ? 1 : floorDivide(resize.to, maxOf(resize.from, 1));
      if (factor.isConstant() && factor != 0 && factor * resize.from == resize.to) {
        resize.wholeScale = factor.constant();
      }
    }
    return resizes;
  }
  Term scale = resizes.front().scale;
  for (const AxisResize& resize : resizes) {
    scale = policy == 1 ? atMost(scale, resize.scale) : atLeast(scale, resize.scale);
  }
  for (AxisResize& resize : resizes) {
    resize.scale = scale;
    resize.to = extentFrom(scale * real(resize.from) + 0.5);
  }
  return resizes;
}

std::vector<AxisResize> Resizer::plan() const {
  const std::vector<int> axes = node_.has("axes") ? normalizeAxes(node_.integers("axes"), x_.rank())
                                                  : axisRange(0, x_.rank());
  if (node_.has("scales")) {
    const std::vector<double> scales = node_.reals("scales");
    const Tensor list = Tensor::fromDoubles(ElementType::Float32, {std::ssize(scales)}, scales);
    return planByScales(constant(b_, list), axes);
  }
  if (rounding_ == Rounding::ByScale) return planByScales(node_.input(1), axes);
  const Value scales = listInput(2);
  if (scales && listInput(3)) {
    b_.require(isEqual(scales.count(), 0), "it has both scales and sizes");
  }
  if (!scales && !listInput(3)) fail("it has neither scales nor sizes");
  std::vector<AxisResize> resizes = listInput(3) ? planBySizes(axes) : planByScales(scales, axes);
  if (mapping_ != Mapping::Crop) return resizes;

  const int64_t count = std::ssize(axes);
  const Value given = listInput(1);
  for (int64_t entry = 0; entry < count; ++entry) {
    const auto bound = [&](int64_t end) {
      if (!given) return real(end);
      const Term roi(b_, withShape(b_, given, "roi", {2 * count}));
      return entryOf(roi, end * count + entry).as(real_);
    };
    resizes[entry].cropStart = bound(0);
    resizes[entry].cropEnd = bound(1);
  }
  return resizes;
}

Term Resizer::coordinates(const AxisResize& resize) const {
  const Term at = positions(b_, resize.to, real_);
  const Term from = real(resize.from);
  const Term to = real(resize.to);
  const Term centered = (at + 0.5) / resize.scale;
  switch (mapping_) {
    case Mapping::HalfPixel: return centered - 0.5;
    case Mapping::HalfPixelSymmetric: return (at + 0.5 - to / 2) / resize.scale + (from - 1) / 2;
    case Mapping::PytorchHalfPixel: return choose(to > 1, centered - 0.5, 0);
    case Mapping::AlignCorners: return at * (from - 1) / atLeast(to - 1, 1);
    case Mapping::Asymmetric: return at / resize.scale;
    case Mapping::HalfPixelForNearest: return choose(equals(resize.scale, 1), at, centered);
    case Mapping::Crop: break;
  }
  const Term start(b_, resize.cropStart);
  const Term end(b_, resize.cropEnd);
  return choose(to > 1, start * (from - 1) + at * (end - start) * (from - 1) / (to - 1),
                (start + end) * 0.5 * (from - 1));
}

Term Resizer::rounded(Term coordinate, const AxisResize& resize) const {
  const Term below = coordinate.apply(Function::Floor);
  const Term above = coordinate.apply(Function::Ceil);
  switch (rounding_) {
    case Rounding::PreferFloor: return choose(coordinate - below <= 0.5, below, above);
    case Rounding::PreferCeil: return choose(coordinate - below < 0.5, below, above);
    case Rounding::Floor: return below;
    case Rounding::Ceil: return above;
    case Rounding::ByScale: break;
  }
  return choose(resize.scale < 1, above, below);
}

/// The slices at those indices, with the edge standing in for what lies outside.
Term Resizer::pick(Value x, Term index, const AxisResize& resize) const {
  const Term whole = index.as(ElementType::Int64);
  return {b_, gather(b_, x, clamped(whole, 0, whole.likeDim(resize.from - 1)), resize.axis)};
}

bool Resizer::onlyRepeats(const AxisResize& resize) const {
  if (mode_ != Interpolation::Nearest || !resize.wholeScale) return false;
  if (rounding_ == Rounding::PreferFloor || rounding_ == Rounding::PreferCeil) {
    return mapping_ == Mapping::HalfPixel || mapping_ == Mapping::PytorchHalfPixel;
  }
  return rounding_ != Rounding::Ceil &&
         (mapping_ == Mapping::Asymmetric || mapping_ == Mapping::HalfPixelForNearest);
}

/// All the axes in one copy.
Value Resizer::repeat(Value x, const std::vector<AxisResize>& resizes) const {
  Shape split;
  Shape repeated;
  Shape result = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    split.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    const auto resize = std::ranges::find(resizes, axis, &AxisResize::axis);
    if (resize == resizes.end()) continue;
    split.emplace_back(1);
    repeated.emplace_back(resize->wholeScale.value_or(1));
    result[axis] = resize->to;
  }
  return reshape(b_, broadcastTo(b_, reshape(b_, x, split), repeated), result);
}

/// Each input slice gives `factor` outputs, which lie between it and one of its two neighbours. So
/// only the input is gathered, and the output is written once.
Value Resizer::enlargeLinearly(Value x, const AxisResize& resize, int64_t factor) const {
  const Term own = positions(b_, resize.from, real_).reshaped({resize.from, 1});
  const Term inside = clamped(coordinates(resize), 0, real(resize.from - 1));
  const Term table = (inside.reshaped({resize.from, factor}) - own).as(x.element());
  const Term offset = alongAxis(table, resize.axis, x.rank() + 1);
  const Term distance = offset.apply(Function::Abs);
  const Term neighbour = choose(offset < 0, pick(x, own - 1, resize), pick(x, own + 1, resize));
  const Term y = (1 - distance) * unsqueeze(b_, x, resize.axis + 1) + distance * neighbour;
  Shape shape = x.shape();
  shape[resize.axis] = resize.to;
  return y.reshaped(shape);
}

Value Resizer::interpolate(Value x, const AxisResize& resize) const {
  const Term coordinate = coordinates(resize);
  Taps taps = tapsAround(coordinate, mode_, node_.real("cubic_coeff_a", -0.75));
  if (node_.flag("exclude_outside")) {
    Term total = coordinate.like(0);
    for (Tap& tap : taps) {
      tap.weight =
          choose((tap.index >= 0) & (tap.index < tap.index.likeDim(resize.from)), tap.weight, 0);
      total = total + tap.weight;
    }
    for (Tap& tap : taps) tap.weight = tap.weight / total;
  }
  Value sum;
  for (const Tap& tap : taps) {
    // A pixel without weight is not read, in case it is NaN.
    const Term index = choose(equals(tap.weight, 0), coordinate.as(ElementType::Int64), tap.index);
    const Term weight = alongAxis(tap.weight.as(x.element()), resize.axis, x.rank());
    const Term part = pick(x, index, resize) * weight;
    sum = sum ? part + sum : part;
  }
  return sum;
}

bool Resizer::filtersWidely(const AxisResize& resize) const {
  return mode_ != Interpolation::Nearest && node_.flag("antialias") &&
         splatOf(resize.scale).value_or(0) < 1;
}

/// Antialiasing: the filter is stretched by as much as the axis shrinks.
Value Resizer::filterWidely(Value x, const AxisResize& resize) const {
  const Term shrink = atMost(resize.scale, 1);
  const double support = mode_ == Interpolation::Linear ? 1 : 2;
  const Dim reach = extentFrom(choose(shrink > 0, (support / shrink).apply(Function::Ceil), 1));
  const Term coordinate = coordinates(resize).reshaped({resize.to, 1});
  const Term index =
      coordinate.apply(Function::Floor) + (positions(b_, reach * 2, real_) - real(reach - 1));
  Term weight =
      filterWeight(mode_, (index - coordinate) * shrink, node_.real("cubic_coeff_a", -0.75));
  if (node_.flag("exclude_outside")) {
    weight = choose((index >= 0) & (index < real(resize.from)), weight, 0);
  }
  weight = weight / reduce(b_, weight, Reduction::Sum, {1});
  // A pixel without weight is not read, in case it is NaN.
  const Term whole = choose(equals(weight, 0), coordinate, index).as(ElementType::Int64);
  return sumOfTaps(b_, x, resize.axis, {clamped(whole, 0, whole.likeDim(resize.from - 1)), weight});
}

Value Resizer::resizeAxis(Value x, const AxisResize& resize) const {
  b_.require(either(isLess(0, resize.from), isEqual(resize.to, 0)),
             "an empty axis can't be resized to {}", {resize.to});
  if (mode_ == Interpolation::Nearest) return pick(x, rounded(coordinates(resize), resize), resize);
  if (filtersWidely(resize)) return filterWidely(x, resize);
  x = asReal(b_, x);
  const bool staysNear = mapping_ != Mapping::Crop && mapping_ != Mapping::HalfPixelForNearest;
  const Dim inner = product(std::span(x.shape()).subspan(resize.axis + 1));
  if (mode_ == Interpolation::Linear && resize.wholeScale && staysNear && inner != 1) {
    return enlargeLinearly(x, resize, *resize.wholeScale);
  }
  return interpolate(x, resize);
}

Value Resizer::fillOutsideCrop(Value y, const AxisResize& resize) const {
  const Term coordinate = alongAxis(coordinates(resize), resize.axis, y.rank());
  return choose((coordinate >= 0) & (coordinate <= real(resize.from - 1)), {b_, y},
                node_.real("extrapolation_value", 0));
}

Value Resizer::build() {
  std::vector<AxisResize> resizes = plan();
  std::erase_if(resizes, [&](const AxisResize& resize) {
    return resize.wholeScale == 1 &&
           (mapping_ != Mapping::Crop ||
            (splatOf(resize.cropStart) == 0 && splatOf(resize.cropEnd) == 1));
  });
  if (resizes.empty()) return x_;
  // Inner axes are the costly ones, so they go first, while an image that grows is still small.
  std::ranges::sort(resizes, std::ranges::greater(), &AxisResize::axis);
  const bool isFiltered = filtersWidely(resizes.front());
  if (isFiltered || splatOf(resizes.front().scale).value_or(1) < 1) std::ranges::reverse(resizes);

  // Convolutions work channels-last too, and the transposes between neighbours cancel. What is
  // antialiased is mostly a large picture, which moving its few channels would only copy.
  const Range channels = x_.rank() > 1 ? x_.dim(1).range() : Range{};
  const bool movesChannels = std::ranges::min(resizes, {}, &AxisResize::axis).axis >= 2 &&
                             (isFiltered ? channels.lower : channels.upper) >= kManyChannels;
  Value y = movesChannels ? moveAxis(b_, x_, 1, -1) : x_;
  for (AxisResize& resize : resizes) resize.axis -= movesChannels ? 1 : 0;

  if (std::ranges::all_of(resizes, [&](const AxisResize& resize) { return onlyRepeats(resize); }) &&
      y.rank() + std::ssize(resizes) <= kMaxRank) {
    y = repeat(y, resizes);
  } else {
    for (const AxisResize& resize : resizes) y = resizeAxis(y, resize);
    if (mode_ != Interpolation::Nearest) y = fromReal({b_, y}, x_.element());
  }
  for (const AxisResize& resize : resizes) {
    if (mapping_ == Mapping::Crop) y = fillOutsideCrop(y, resize);
  }
  return movesChannels ? moveAxis(b_, y, -1, 1) : y;
}

Value importResize(const OnnxNode& node, Builder& b) {
  return Resizer(node, b).build();
}

}  // namespace

OperatorTable resizeOperators() {
  return {{kOnnxDomain, "Resize", importResize}, {kOnnxDomain, "Upsample", importResize}};
}

}  // namespace rlx::compiler
