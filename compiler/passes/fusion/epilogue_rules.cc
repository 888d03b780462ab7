#include "compiler/passes/fusion/epilogue_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/tensor_values.h"

namespace rlx::compiler {
namespace {

constexpr size_t kWeights = 1;
/// A folded scale above 1 enlarges every term of a sum, also those that cancel. Only a convolution
/// takes one, for BatchNormalization, whose scales reach a few hundred.
constexpr float kLargestFilterScale = 1024;
/// An addend up to this size can't make a sum overflow, so it may be added out of order.
constexpr float kLargestMovedAddend = 0x1p20F;

/// A copy of a product's node, to be changed and added again.
struct Product {
  explicit Product(Value seen)
      : node(*productBehind(seen)),
        shape(seen.shape()),
        epilogue(*epilogueOf(node)),
        operands(node.operands) {
    operands.resize(std::max(operands.size(), Epilogue::kProgramInputs));
  }

  /// Whether it is still a plain sum, to which more can be added.
  bool isSum() const { return !epilogue.clamps() && !epilogue.program; }

  /// The node keeps its origin, so that profiles name the product and not the last step.
  Value add(Builder& b) {
    while (!operands.back()) operands.pop_back();
    const std::shared_ptr<const Origin> origin = b.origin();
    b.setOrigin(node.origin);
    const Value result = b.add(withEpilogue(node, epilogue), operands);
    b.setOrigin(origin);
    return reshape(b, result, shape);
  }

  const Node& node;
  Shape shape;  ///< As the step sees it.
  Epilogue epilogue;
  Values operands;
};

bool isOneRow(Value value) {
  return product(std::span(value.shape()).first(value.rank() - 1)) == 1;
}

/// Whether `value` is a constant with no number beyond `limit`.
bool isWithin(Value value, float limit) {
  return constantOf(value) != nullptr && magnitudesOf(*constantOf(value)).greatest <= limit;
}

/// Whether `value` is a constant whose numbers neither overflow nor underflow when scaled.
bool bearsScale(Value value, Value scale) {
  if (constantOf(value) == nullptr) return false;
  const Magnitudes numbers = magnitudesOf(*constantOf(value));
  const Magnitudes factors = magnitudesOf(*constantOf(scale));
  return std::isfinite(numbers.greatest * factors.greatest) &&
         numbers.least * factors.least >= std::numeric_limits<float>::min();
}

bool hasSubnormal(const Tensor& tensor) {
  return std::ranges::any_of(tensor.withoutRepeats().doubles(), [](double number) {
    return std::fpclassify(static_cast<float>(number)) == FP_SUBNORMAL;
  });
}

bool absorbScale(Builder& b, Product& host, Value scale) {
  Value& weights = host.operands[kWeights];
  Value& bias = host.operands[Epilogue::kBias];
  const bool isMatMul = host.node.as<MatMul>() != nullptr;
  if (!host.isSum() || host.operands[Epilogue::kResidual] || !isOneRow(scale) ||
      !isWithin(scale, isMatMul ? 1 : kLargestFilterScale) || hasSubnormal(*constantOf(scale)) ||
      !bearsScale(weights, scale) ||
      (bias && !(constantOf(bias) != nullptr ? bearsScale(bias, scale) : isWithin(scale, 1)))) {
    return false;
  }
  const Value vector = reshape(b, scale, {scale.dim(-1)});
  const Value scaled = multiply(b, weights, vector);
  // Weights that came as float16 would take twice the room.
  if (isMatMul && isStoredAsFloat16(*constantOf(weights)) &&
      !(constantOf(scaled) != nullptr && isExactInFloat16(*constantOf(scaled)))) {
    return false;
  }
  weights = scaled;
  if (bias) bias = multiply(b, bias, vector);
  return true;
}

bool absorbAddend(Builder& b, Product& host, Value addend) {
  if (!host.isSum()) return false;
  Value& bias = host.operands[Epilogue::kBias];
  Value& residual = host.operands[Epilogue::kResidual];
  const bool isWhole = addend.shape() == host.shape;
  const auto asBias = [&](Value row) {
    return broadcastTo(b, reshape(b, row, {row.dim(-1)}), {host.shape.back()});
  };
  const bool mayComeFirst = isWithin(addend, kLargestMovedAddend) ||
                            (!residual && (!bias || isWithin(bias, kLargestMovedAddend)));
  if (isOneRow(addend) && (constantOf(addend) != nullptr || !isWhole) && mayComeFirst) {
    bias = bias ? add(b, bias, asBias(addend)) : asBias(addend);
    return true;
  }
  if (!isWhole) return false;
  if (residual) {
    if (bias || !isOneRow(residual)) return false;
    bias = asBias(residual);
  }
  residual = reshape(b, addend, host.node.result().shape());
  return true;
}

bool absorbBound(Product& host, Function function, Value bound) {
  const std::optional<double> number = splatOf(bound);
  if (!number || std::isnan(*number) || host.epilogue.program) return false;
  const auto apply = [&](float limit) {
    const auto other = static_cast<float>(*number);
    return function == Function::Max ? std::max(limit, other) : std::min(limit, other);
  };
  host.epilogue.lowest = apply(host.epilogue.lowest);
  host.epilogue.highest = apply(host.epilogue.highest);
  return true;
}

/// `value` as a matrix that broadcasts to the product's, if it is one without a copy.
Value asMatrix(Builder& b, Value value, const Shape& shape) {
  const auto leading = std::span(value.shape()).first(value.rank() - 1);
  const bool hasAllRows = std::ranges::equal(leading, std::span(shape).first(shape.size() - 1));
  if (!isOneRow(value) && (!hasAllRows || producedBy<Transpose>(value) != nullptr)) return {};
  return flatten(b, value, value.rank() - 1);
}

}  // namespace

const Node* productBehind(Value value) {
  if (value.element() != ElementType::Float32 || value.rank() == 0) return nullptr;
  Value source = value;
  if (producedBy<Reshape>(value) != nullptr) source = value.producer()->operands.front();
  const Node* node = source.producer();
  if (node == nullptr || epilogueOf(*node) == nullptr) return nullptr;
  return source.dim(-1) == value.dim(-1) ? node : nullptr;
}

Value absorbFunction(Builder& b, Function function, const Values& operands, size_t position) {
  if (operands.size() != 2) return {};
  Product host(operands[position]);
  const Value other = operands[1 - position];
  const bool takesConstant = position == 0 && constantOf(other) != nullptr && isOneRow(other);
  bool fits = false;
  switch (function) {
    case Function::Add: fits = absorbAddend(b, host, other); break;
    case Function::Multiply: fits = absorbScale(b, host, other); break;
    case Function::Subtract:
      fits = takesConstant && absorbAddend(b, host, applyFunction(b, Function::Negate, {other}));
      break;
    case Function::Divide:
      fits = takesConstant && absorbScale(b, host, divide(b, scalarLike(b, 1, other), other));
      break;
    case Function::Min:
    case Function::Max: fits = absorbBound(host, function, other); break;
    default: break;
  }
  return fits ? host.add(b) : Value();
}

Value absorbProgram(Builder& b, Program program, Values operands, size_t position) {
  Product host(operands[position]);
  if (host.epilogue.program) return {};
  // The product's value becomes the first input.
  std::swap(operands[0], operands[position]);
  std::swap(program.inputs[0], program.inputs[position]);
  const auto renumber = [&](uint16_t& value) {
    if (value == 0 || value == position) value = static_cast<uint16_t>(position - value);
  };
  for (Instruction& instruction : program.instructions) {
    std::for_each_n(instruction.operands.begin(), traitsOf(instruction.function).arity, renumber);
  }
  std::ranges::for_each(program.outputs, renumber);

  for (const Value operand : std::span(operands).subspan(1)) {
    const Value matrix = asMatrix(b, operand, host.shape);
    if (!matrix) return {};
    host.operands.push_back(matrix);
  }
  host.epilogue.program = std::move(program);
  return host.add(b);
}

}  // namespace rlx::compiler
