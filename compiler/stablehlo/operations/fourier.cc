#include "compiler/compose/term.h"
#include "compiler/ir/ops/algebra.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

/// Along one axis of pairs[..., 1 or 2].
Value transformed(Builder& b, Value pairs, int axis, Fourier op) {
  return moveAxis(b, fourier(b, moveAxis(b, pairs, axis, -2), op), -2, axis);
}

/// The whole spectrum of a real signal of that length, from its first half.
Value mirrored(Builder& b, Value half, Dim length) {
  const Dim bins = floorDivide(length, 2) + 1;
  b.require(isEqual(half.dim(-2), bins), "a signal of {} has {} bins, not {}",
            {length, bins, half.dim(-2)});
  const Dim missing = length - bins;
  const Term conjugating = 1 - positions(b, 2, half.element()) * 2;
  return concat(b, {half, conjugating * sliceAxis(b, half, -2, missing, missing, -1)}, -2);
}

Array importFourier(const Call& call, Builder& b) {
  const Array& x = call.operand(0);
  const std::string_view kind = call.word("fft_type");
  const Extents lengths = call.integers("fft_length");
  if (kind != "FFT" && kind != "IFFT" && kind != "RFFT" && kind != "IRFFT") {
    fail("there is no transform \"{}\"", kind);
  }
  if (x.isComplex() == (kind == "RFFT")) fail("RFFT takes reals, and the others complex numbers");
  if (lengths.empty() || std::ssize(lengths) > x.rank()) {
    fail("it can't transform {} axes of {}", lengths.size(), x.rank());
  }
  if (elementCount(lengths) == 0) return zeros(b, call.resultType(), call.resultShape());
  const bool inverse = kind.starts_with('I');
  const int last = x.rank() - 1;
  const int first = x.rank() - static_cast<int>(lengths.size());
  for (int axis = first; axis < (kind == "IRFFT" ? last : last + 1); ++axis) {
    b.require(isEqual(x.dim(axis), lengths[axis - first]), "an axis of extent {} has the length {}",
              {x.dim(axis), lengths[axis - first]});
  }
  // Half of the last axis is all that the other axes' transforms need to see.
  Value pairs = x.isComplex() ? interleaved(b, x) : unsqueeze(b, x.real, -1);
  if (!inverse) {
    pairs = transformed(b, pairs, last, {kind == "RFFT" ? lengths.back() / 2 + 1 : lengths.back()});
  }
  for (int axis = first; axis < last; ++axis) {
    pairs = transformed(b, pairs, axis, {lengths[axis - first], inverse});
  }
  if (!inverse) return deinterleaved(b, pairs);
  if (kind == "IRFFT") pairs = mirrored(b, pairs, lengths.back());
  pairs = transformed(b, pairs, last, {lengths.back(), true});
  const auto count = static_cast<double>(elementCount(lengths));
  if (kind == "IRFFT") return (Term(b, deinterleaved(b, pairs).real) / count).value();
  return deinterleaved(b, Term(b, pairs) / count);
}

}  // namespace

OperationTable fourierOperations() {
  return {{"stablehlo.fft", importFourier}};
}

}  // namespace rlx::compiler::stablehlo
