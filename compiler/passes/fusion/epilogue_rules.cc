#include "compiler/passes/fusion/epilogue_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr size_t kWeights = 1;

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

bool isFiniteConstant(Value value) {
  const Tensor* tensor = constantOf(value);
  return tensor != nullptr && std::ranges::all_of(tensor->doubles(), [](double number) {
           return std::isfinite(number);
         });
}

bool absorbScale(Builder& b, Product& host, Value scale) {
  Value& weights = host.operands[kWeights];
  Value& bias = host.operands[Epilogue::kBias];
  if (!host.isSum() || host.operands[Epilogue::kResidual] || constantOf(weights) == nullptr ||
      !isOneRow(scale) || !isFiniteConstant(scale)) {
    return false;
  }
  const Value vector = reshape(b, scale, {scale.dim(-1)});
  weights = multiply(b, weights, vector);
  if (bias) bias = multiply(b, bias, vector);
  return true;
}

bool absorbAddend(Builder& b, Product& host, Value addend) {
  if (!host.isSum()) return false;
  Value& bias = host.operands[Epilogue::kBias];
  Value& residual = host.operands[Epilogue::kResidual];
  const bool isWhole = addend.shape() == host.shape;
  if (isOneRow(addend) && (constantOf(addend) != nullptr || !isWhole || (residual && !bias))) {
    const Value vector = broadcastTo(b, reshape(b, addend, {addend.dim(-1)}), {host.shape.back()});
    bias = bias ? add(b, bias, vector) : vector;
    return true;
  }
  if (!isWhole || residual) return false;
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
