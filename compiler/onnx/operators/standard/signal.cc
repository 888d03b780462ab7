// Spectra and their phases. Hann's and Blackman's windows are expanded from ONNX's definitions.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/algebra.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

void requireParts(Value signal) {
  if (signal.rank() >= 2 && (signal.dim(-1) == 1 || signal.dim(-1) == 2)) return;
  fail("the signal is {}, but its last axis must be fixed at 1 (real) or 2 (complex)",
       signal.type().text());
}

Dim positiveLength(Builder& b, Dim length, std::string_view what) {
  b.require(isLess(0, length), text("{} is {{}}, but must be positive", what), {length});
  return maxOf(asExtent(b, length), 1);
}

Dim oneSidedBins(Dim length) {
  return floorDivide(length, 2) + 1;
}

/// The real signals [signals, length, 1] of which these are the one-sided spectra, times `length`.
Value invertOneSided(Builder& b, Value spectra, Dim length) {
  // Each bin but the first and the middle one also stands for its mirror image.
  const Dim bins = oneSidedBins(length);
  const Term bin = positions(b, bins, ElementType::Int64).reshaped({bins, 1});
  const Term half(b, withExtent(b, spectra, 1, bins));
  const Term weighted = choose((bin > 0) & (bin * 2 < bin.likeDim(length)), half * 2, half);
  return sliceAxis(b, fourier(b, withExtent(b, weighted, 1, length), {length, true}), 2, 0, 1);
}

Value transformAxis(const OnnxNode& node, Builder& b, int axis) {
  const Value x = moveAxis(b, asReal(b, node.input(0)), axis, -2);
  const bool isInverse = node.flag("inverse");
  const bool isOneSided = node.flag("onesided");
  const Dim usual = isInverse && isOneSided ? (x.dim(-2) - 1) * 2 : x.dim(-2);
  const Dim length =
      positiveLength(b, node.hasInput(1) ? inputDim(node, b, 1) : usual, "the length");
  Shape shape(x.shape().begin(), x.shape().end() - 2);
  Value signals = reshape(b, x, {product(shape), x.dim(-2), x.dim(-1)});
  // ONNX's own tests allow an error of 1e-7 in a bin that cancels to 0, which float32 can't keep.
  constexpr int64_t kShortLength = 32;
  if (length.range().upper <= kShortLength) signals = cast(b, signals, ElementType::Float64);
  Term y(b, isInverse && isOneSided
                ? invertOneSided(b, signals, length)
                : fourier(b, withExtent(b, signals, 1, length),
                          {isOneSided ? oneSidedBins(length) : length, isInverse}));
  if (isInverse) y = y / y.likeDim(length);
  shape.insert(shape.end(), {y.value().dim(1), y.value().dim(2)});
  return moveAxis(b, y.as(node.input(0).element()).reshaped(shape), -2, axis);
}

Value importDft(const OnnxNode& node, Builder& b) {
  requireParts(node.input(0));
  const int rank = node.input(0).rank();
  const Dim usual = node.opset() < 20 ? node.integer("axis", 1) : -2;
  const Dim axis = normalizeAxisDims(b, {node.hasInput(2) ? inputDim(node, b, 2) : usual}, rank)[0];
  b.require(isLess(axis, rank - 1), "the last axis holds real and imaginary parts, not a signal");
  if (axis.isConstant()) return transformAxis(node, b, static_cast<int>(axis.constant()));
  Regions branches;
  for (int candidate = 0; candidate < rank - 1; ++candidate) {
    const auto body = [&](const Values& /*parameters*/) {
      return Values{transformAxis(node, b, candidate)};
    };
    try {
      branches.push_back(b.buildRegion({}, body));
    } catch (const CompileError& error) {
      if (candidate == rank - 2) throw;
      branches.push_back(failingRegion(b, error.what()));
    }
  }
  return buildCase(b, dimScalar(b, axis), std::move(branches)).front();
}

Value importStft(const OnnxNode& node, Builder& b) {
  const Value given = node.input(0);
  const Value signal = asReal(b, given.rank() == 2 ? unsqueeze(b, given, 2) : given);
  if (signal.rank() != 3) fail("the signal is {}, but must have rank 3", given.type().text());
  requireParts(signal);
  const Dim step = positiveLength(b, inputDim(node, b, 1), "the frame step");
  const Dim usual = node.hasInput(2) ? node.input(2).dim(0) : signal.dim(1);
  const bool isGiven = node.hasInput(3) && !(node.hasInput(2) && usual.isConstant());
  const Dim length = positiveLength(b, isGiven ? inputDim(node, b, 3) : usual, "the frame length");
  if (node.hasInput(3)) {
    b.require(isEqual(inputDim(node, b, 3), length),
              "the frame length is {}, but the window has {}", {inputDim(node, b, 3), length});
  }
  b.require(isAtMost(length, signal.dim(1)), "a frame of {} is longer than the signal of {}",
            {length, signal.dim(1)});
  const Dim count = asExtent(b, floorDivide(signal.dim(1) - length, step) + 1);
  const Term frame = positions(b, count, ElementType::Int64).reshaped({count, 1});
  Term frames(b, gather(b, signal, frame * frame.likeDim(step) + iota(b, length), 1));
  if (node.hasInput(2)) {
    frames = frames *
             asReal(b, withShape(b, node.input(2), "the window", {length})).reshaped({length, 1});
  }
  const Dim bins = node.flag("onesided", true) ? oneSidedBins(length) : length;
  const Value spectra =
      fourier(b, frames.reshaped({signal.dim(0) * count, length, signal.dim(2)}), {bins});
  return cast(b, reshape(b, spectra, {signal.dim(0), count, bins, 2}), given.element());
}

/// The operand whose elements the node only scales, converts or moves, if there is one.
Value carriedBy(const Node& node) {
  if (node.operands.empty()) return {};
  if (isView(node) || node.op.axes(node.operands).of(0).isMoved) return node.operand(0);
  const auto* step = node.as<Elementwise>();
  if (step == nullptr) return {};
  using enum Function;
  if (step->function == Multiply && constantOf(node.operand(0)) != nullptr) return node.operand(1);
  const std::array carriers{Cast, SaturatingCast, Negate, Multiply, Divide};
  return std::ranges::count(carriers, step->function) > 0 ? node.operand(0) : Value();
}

/// Whether `value` is part of a Fourier transform's result, perhaps scaled, converted or moved.
bool isOfSpectrum(Value value, int depth = 16) {
  const Node* node = value ? value.producer() : nullptr;
  if (node == nullptr || depth == 0) return false;
  return node->as<Fourier>() != nullptr || isOfSpectrum(carriedBy(*node), depth - 1);
}

/// For a value of a spectrum, one of its type that is 1 where it has a first bin, and 0 elsewhere.
Value firstBinsOf(Builder& b, Value value) {
  const Node& node = *value.producer();
  if (node.as<Fourier>() != nullptr) {
    const Term bin = positions(b, value.dim(1), ElementType::Int64).reshaped({value.dim(1), 1});
    return broadcastTo(b, equals(bin, 0).as(value.element()), value.shape());
  }
  const Value marks = firstBinsOf(b, carriedBy(node));
  if (node.as<Elementwise>() != nullptr) {
    return broadcastTo(b, cast(b, marks, value.element()), value.shape());
  }
  Values operands = node.operands;
  operands[0] = marks;
  return b.addNode(node.op,
                   operands)[std::ranges::find(node.results, value) - node.results.begin()];
}

/// Exporters write a bin's phase from Atan(imaginary / real). Whether a bin cancels to exactly 0 is
/// a matter of each engine's rounding, so it has the phase 0 here, as atan2 gives it, and not NaN.
Value importAtan(const OnnxNode& node, Builder& b) {
  const Value angle = applyFunction(b, Function::Atan, {node.input(0)});
  const Node* slope = appliedBy(node.input(0), Function::Divide);
  if (slope == nullptr || !isOfSpectrum(slope->operand(0)) || !isOfSpectrum(slope->operand(1))) {
    return angle;
  }
  const Value zero = scalarLike(b, 0, angle);
  const Value isSilent = applyFunction(
      b, Function::And, {equal(b, slope->operand(0), zero), equal(b, slope->operand(1), zero)});
  return where(b, isSilent, zero, angle);
}

/// Whether `value` is what `importAtan` made of a bin's parts, plus half a turn.
bool isPhasePlusPi(Value value) {
  const Node* sum = appliedBy(value, Function::Add);
  if (sum == nullptr) return false;
  const auto holds = [&](int phase) {
    const Node* choice = appliedBy(sum->operand(phase), Function::Select);
    const std::optional<double> turn = splatOf(sum->operand(1 - phase));
    return choice != nullptr && appliedBy(choice->operand(2), Function::Atan) != nullptr && turn &&
           std::abs(*turn - std::numbers::pi) < 1e-2;
  };
  return holds(0) || holds(1);
}

/// Exporters turn such a phase by pi where `imaginary > 0`, and else by -pi. A real signal's first
/// bin is exactly real, and atan2 gives pi there, as ONNX Runtime's rounding happens to. Vocoders
/// that were trained on those phases lose a sixth of their loudness with -pi. The middle bin
/// is real too, but there ONNX Runtime mostly gives the -pi that is written.
Value importWhere(const OnnxNode& node, Builder& b) {
  Value condition = node.input(0);
  const Node* test = appliedBy(condition, Function::Less);
  if (test != nullptr && isPhasePlusPi(node.input(1)) && splatOf(test->operand(0)) == 0.0 &&
      isOfSpectrum(test->operand(1))) {
    const Term imaginary(b, test->operand(1));
    const Term isFirst = equals(Term(b, firstBinsOf(b, imaginary)), 1);
    condition = Term(b, condition) | (isFirst & equals(imaginary, 0));
  }
  return applyFunction(b, Function::Select, {condition, node.input(1), node.input(2)});
}

Value importHammingWindow(const OnnxNode& node, Builder& b) {
  const bool takesWeights = node.opset() >= 29;
  const double alpha = takesWeights ? node.real("alpha", 0.54F) : 25.0 / 46;
  const double beta = takesWeights ? node.real("beta", 0.46F) : 21.0 / 46;
  const Dim size = asExtent(b, inputDim(node, b, 0));
  const Term at = positions(b, size, ElementType::Float64);
  const Term period = at.likeDim(node.flag("periodic", true) ? size : size - 1);
  const Term window = alpha - (at * (2 * std::numbers::pi) / period).apply(Function::Cos) * beta;
  return window.as(node.elementType("output_datatype", ElementType::Float32));
}

Value importMelWeightMatrix(const OnnxNode& node, Builder& b) {
  constexpr double kBreakHertz = 700;
  const auto number = [&](size_t index) {
    return Term(b, scalarInput(node, b, index)).as(ElementType::Float64);
  };
  const Dim bands = asExtent(b, inputDim(node, b, 0));
  const Dim bins = oneSidedBins(asExtent(b, inputDim(node, b, 1)));
  // Mels are a multiple of this logarithm, so bands are evenly spaced in it too.
  const Term lowest = (number(3) / kBreakHertz).apply(Function::Log1p);
  const Term highest = (number(4) / kBreakHertz).apply(Function::Log1p);
  const auto edge = [&](int offset) {
    const Term point = positions(b, bands, ElementType::Float64) + offset;
    const Term level = lowest + point * ((highest - lowest) / (number(0) + 2));
    const Term hertz = level.apply(Function::Expm1) * kBreakHertz;
    return ((number(1) + 1) * hertz / number(2)).apply(Function::Floor);
  };
  const Term bin = positions(b, bins, ElementType::Float64).reshaped({bins, 1});
  const Term center = edge(1);
  const Term width = choose(bin < center, center - edge(0), edge(2) - center);
  const Term weight = atLeast(1 - (bin - center).apply(Function::Abs) / atLeast(width, 1), 0);
  return weight.as(node.elementType("output_datatype", ElementType::Float32));
}

}  // namespace

OperatorTable signalOperators() {
  return {
      {kOnnxDomain, "Atan", importAtan},
      {kOnnxDomain, "DFT", importDft},
      {kOnnxDomain, "HammingWindow", importHammingWindow},
      {kOnnxDomain, "MelWeightMatrix", importMelWeightMatrix},
      {kOnnxDomain, "STFT", importStft},
      {kOnnxDomain, "Where", importWhere},
  };
}

}  // namespace rlx::compiler
