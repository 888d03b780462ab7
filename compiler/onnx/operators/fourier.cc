#include "compiler/onnx/operators/fourier.h"

#include <bit>
#include <numbers>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/term.h"

namespace rlx::compiler {
namespace {

/// The longest transform that is one product. Its matrix is still folded to a constant.
constexpr int64_t kMaxDirect = 256;
/// Longer ones are split into factors of about this size.
constexpr int64_t kRadix = 32;

/// exp(sign 2 pi i turns / period), along a new last axis.
Value rootsOfUnity(Term turns, Dim period, int sign, ElementType element) {
  Builder& b = turns.builder();
  const Term reduced = (turns % turns.likeDim(maxOf(period, 1))).as(ElementType::Float64);
  const int last = turns.value().rank();
  const Term angle(
      b, unsqueeze(b, reduced * (2 * std::numbers::pi * sign) / reduced.likeDim(period), last));
  return concat(b, {angle.apply(Function::Cos).as(element), angle.apply(Function::Sin).as(element)},
                last);
}

/// [rows, columns, 2]: the roots at each product of a row's number and a column's.
Value rootTable(Builder& b, Dim rows, Dim columns, Dim period, int sign, ElementType element) {
  const Term row = positions(b, rows, ElementType::Int64).reshaped({rows, 1});
  return rootsOfUnity(row * iota(b, columns), period, sign, element);
}

Term partOf(Builder& b, Value z, int part) {
  return {b, sliceAxis(b, z, z.rank() - 1, part, 1)};
}

Value timesI(Builder& b, Value z) {
  return concat(b, {-partOf(b, z, 1), partOf(b, z, 0)}, z.rank() - 1);
}

/// x may be real.
Value complexProduct(Builder& b, Value x, Value y) {
  if (x.dim(-1) == 1) return multiply(b, x, y);
  const Term real = partOf(b, x, 0) * partOf(b, y, 0) - partOf(b, x, 1) * partOf(b, y, 1);
  const Term imaginary = partOf(b, x, 0) * partOf(b, y, 1) + partOf(b, x, 1) * partOf(b, y, 0);
  return concat(b, {real, imaginary}, x.rank() - 1);
}

Value transformDirectly(Builder& b, Value x, Dim bins, int sign) {
  const Dim length = x.dim(1);
  Value table = rootTable(b, length, bins, length, sign, x.element());
  if (x.dim(2) == 2) table = concat(b, {table, timesI(b, table)}, 1);
  const Value y = matMul(b, flatten(b, x, 1), reshape(b, table, {length * x.dim(2), bins * 2}));
  return reshape(b, y, {x.dim(0), bins, 2});
}

/// Cooley and Tukey's splitting. The length is the product of the factors.
Value transformInStages(Builder& b, Value x, std::span<const Dim> factors, int sign) {
  if (factors.size() == 1) return transformDirectly(b, x, factors.front(), sign);
  const Dim signals = x.dim(0);
  const Dim first = factors.front();
  const Dim rest = product(factors.subspan(1));
  const auto swapped = [&](Value z) { return transpose(b, z, {0, 2, 1, 3}); };
  Value y = swapped(reshape(b, x, {signals, first, rest, x.dim(2)}));
  y = transformDirectly(b, reshape(b, y, {signals * rest, first, x.dim(2)}), first, sign);
  y = complexProduct(b, reshape(b, y, {signals, rest, first, 2}),
                     rootTable(b, rest, first, first * rest, sign, x.element()));
  y = reshape(b, swapped(y), {signals * first, rest, 2});
  y = transformInStages(b, y, factors.subspan(1), sign);
  return reshape(b, swapped(reshape(b, y, {signals, first, rest, 2})), {signals, first * rest, 2});
}

/// Factors that can each be transformed directly. Empty where there is a large prime among them.
Shape smallFactorsOf(int64_t length) {
  Shape factors;
  while (length > 2 * kRadix) {
    int64_t factor = kRadix;
    while (length % factor != 0) --factor;
    if (factor == 1) break;
    factors.emplace_back(factor);
    length /= factor;
  }
  if (length > kMaxDirect) return {};
  factors.emplace_back(length);
  return factors;
}

/// Factors of some length that is at least `least`.
Shape factorsCovering(Builder& b, Dim least) {
  if (least.isConstant()) {
    return smallFactorsOf(
        static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least.constant()))));
  }
  const Term length(b, dimScalar(b, least, ElementType::Float64));
  const Dim side = extentFrom(length.apply(Function::Sqrt).apply(Function::Ceil));
  return {side, side};
}

/// Bluestein's algorithm: the transform as a convolution with a chirp, at a length that suits us.
Value transformByChirp(Builder& b, Value x, Dim bins, int sign) {
  const Dim length = x.dim(1);
  const Shape factors = factorsCovering(b, length * 2);
  const Dim padded = product(factors);
  const auto chirp = [&](Term at, int direction) {
    return unsqueeze(b, rootsOfUnity(at * at, length * 2, direction, x.element()), 0);
  };
  const Term at = positions(b, padded, ElementType::Int64);
  const Value filter = chirp(atMost(at, at.likeDim(padded) - at), -sign);
  const Value input = complexProduct(b, x, chirp({b, iota(b, length)}, sign));
  const Value spectrum =
      complexProduct(b, transformInStages(b, withExtent(b, input, 1, padded), factors, -1),
                     transformInStages(b, filter, factors, -1));
  const Term sums(b, withExtent(b, transformInStages(b, spectrum, factors, 1), 1, bins));
  return complexProduct(b, sums / sums.likeDim(padded), chirp({b, iota(b, bins)}, sign));
}

}  // namespace

Value fourierTransform(Builder& b, Value x, Dim bins, int sign) {
  const Dim length = x.dim(1);
  if (length.range().upper <= kMaxDirect) return transformDirectly(b, x, bins, sign);
  if (!length.isConstant()) {
    Regions branches;
    for (const auto transform : {transformDirectly, transformByChirp}) {
      branches.push_back(b.buildRegion(
          {}, [&](const Values& /*parameters*/) { return Values{transform(b, x, bins, sign)}; }));
    }
    const Value y = buildCase(b, dimScalar(b, isLess(kMaxDirect, length)), std::move(branches))[0];
    return reshape(b, y, {x.dim(0), bins, 2});
  }
  const Shape factors = smallFactorsOf(length.constant());
  if (factors.empty()) return transformByChirp(b, x, bins, sign);
  return sliceAxis(b, transformInStages(b, x, factors, sign), 1, 0, bins);
}

}  // namespace rlx::compiler
