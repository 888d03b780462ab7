#include "compiler/ir/ops/random.h"

#include <bit>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/float16.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

RandomStream streamOf(const OnnxNode& node) {
  return {.number = node.randomStream(), .seed = std::bit_cast<uint64_t>(node.real("seed", 0))};
}

/// Draws of the compute type of `type`.
Value draw(const OnnxNode& node, Builder& b, bool normal, Type type) {
  if (!isFloat(type.element)) fail("expected a floating-point type, not {}", nameOf(type.element));
  type.element = computeTypeOf(type.element);
  return b.add(Random{streamOf(node), normal, std::move(type)}, {});
}

Value stretch(Builder& b, Value x, double factor, double offset) {
  if (factor != 1) x = multiply(b, x, scalarLike(b, factor, x));
  return offset != 0 ? add(b, x, scalarLike(b, offset, x)) : x;
}

Value normal(const OnnxNode& node, Builder& b, const Type& type) {
  const Value x =
      stretch(b, draw(node, b, true, type), node.real("scale", 1), node.real("mean", 0));
  return cast(b, x, type.element);
}

Value uniform(const OnnxNode& node, Builder& b, const Type& type) {
  const double low = node.real("low", 0);
  const double high = node.real("high", 1);
  const Value x =
      roundedCast(b, stretch(b, draw(node, b, false, type), high - low, low), type.element);
  if (low == 0 && high == 1 && type.element == computeTypeOf(type.element)) return x;
  // Rounding may reach the upper bound, which is excluded. Such a draw wraps around.
  return where(b, equal(b, x, scalarLike(b, high, x)), scalarLike(b, low, x), x);
}

using Distribution = Value (*)(const OnnxNode&, Builder&, const Type&);

template <Distribution kDistribution>
Value importRandom(const OnnxNode& node, Builder& b) {
  if (!node.has("shape")) fail("the attribute \"shape\" is missing");
  return kDistribution(
      node, b, {node.elementType("dtype", ElementType::Float32), shapeOf(node.integers("shape"))});
}

template <Distribution kDistribution>
Value importRandomLike(const OnnxNode& node, Builder& b) {
  const Value like = node.input(0);
  return kDistribution(node, b, {node.elementType("dtype", like.element()), like.shape()});
}

Value importBernoulli(const OnnxNode& node, Builder& b) {
  const Value chance = node.input(0);
  const Value unit = draw(node, b, false, chance.type());
  return cast(b, less(b, unit, cast(b, chance, unit.element())),
              node.elementType("dtype", chance.element()));
}

/// floor((largest + 1) * u), all in uint64, for a fraction u whose digits in base 2^32 are the rows
/// of `digits`, least significant first.
Value scaleFraction(Builder& b, Value digits, Value largest) {
  const auto number = [&](int64_t value) { return dimScalar(b, value, ElementType::Uint64); };
  const auto upper = [&](Value x) {
    return applyFunction(b, Function::ShiftRight, {x, number(32)});
  };
  const auto lower = [&](Value x) {
    return applyFunction(b, Function::And, {x, number(0xFFFFFFFF)});
  };
  Value scaled = number(0);
  for (int64_t position = 0; position < digits.dim(0).constant(); ++position) {
    const Value digit = sliceAxis(b, digits, 0, position, 1);
    const Value low = add(b, multiply(b, add(b, lower(largest), number(1)), digit), lower(scaled));
    scaled = add(b, add(b, multiply(b, upper(largest), digit), upper(scaled)), upper(low));
  }
  return scaled;
}

Value importRandomInteger(const OnnxNode& node, Builder& b) {
  Shape shape = inputDims(node, b, 0);
  for (Dim& extent : shape) extent = asExtent(b, extent);
  const Value low = scalarInput(node, b, 1);
  const Value high = scalarInput(node, b, 2);
  if (!isInteger(low.element())) fail("its bounds are {}, not integers", nameOf(low.element()));
  const bool includesHigh = node.flag("endpoint");
  const Value hasValues =
      applyFunction(b, includesHigh ? Function::LessOrEqual : Function::Less, {low, high});
  b.require(isEqual(readDims(b, hasValues).front(), 1), "no integer lies between low and high");

  // With a digit more than the result has, no value is likelier than another by over 2^-32.
  const int64_t digitCount = traitsOf(low.element()).bits > 32 ? 3 : 2;
  const Value units = draw(node, b, false, {ElementType::Float64, {digitCount, product(shape)}});
  const auto asWord = [&](Value x) { return cast(b, x, ElementType::Uint64); };
  Value largest = subtract(b, asWord(high), asWord(low));
  if (!includesHigh) largest = subtract(b, largest, scalarLike(b, 1, largest));
  const Value offsets = scaleFraction(b, asWord(stretch(b, units, 0x1p32, 0)), largest);
  return reshape(b, cast(b, add(b, offsets, asWord(low)), low.element()), shape);
}

Value importMultinomial(const OnnxNode& node, Builder& b) {
  const Value one = scalar(b, 1, ElementType::Float32);
  const Value classes = b.add(Sample{streamOf(node), node.integer("sample_size", 1)},
                              {node.input(0), one, dimScalar(b, 0), one});
  return cast(b, classes, node.elementType("dtype", ElementType::Int32));
}

Value importSample(const OnnxNode& node, Builder& b) {
  const auto option = [&](size_t index, std::string_view name, Value attribute) {
    if (!node.hasInput(index)) return attribute;
    const Value given = node.input(index);
    b.require(isEqual(given.count(), 1), text("{} must be one number", name));
    return cast(b, reshape(b, given, {}), attribute.element());
  };
  const Values operands{
      node.input(0),
      option(1, "temperature", scalar(b, node.real("temperature", 1), ElementType::Float32)),
      option(2, "top_k", dimScalar(b, node.integer("top_k", 0))),
      option(3, "top_p", scalar(b, node.real("top_p", 1), ElementType::Float32))};
  return squeeze(b, b.add(Sample{streamOf(node)}, operands), -1);
}

}  // namespace

OperatorTable randomOperators() {
  return {
      {kOnnxDomain, "Bernoulli", importBernoulli},
      {kOnnxDomain, "Multinomial", importMultinomial},
      {kOnnxDomain, "RandomNormal", importRandom<normal>},
      {kOnnxDomain, "RandomNormalLike", importRandomLike<normal>},
      {kOnnxDomain, "RandomUniform", importRandom<uniform>},
      {kOnnxDomain, "RandomUniformLike", importRandomLike<uniform>},
      {kRlxDomain, "RandomInteger", importRandomInteger},
      {kRlxDomain, "Sample", importSample},
  };
}

}  // namespace rlx::compiler
