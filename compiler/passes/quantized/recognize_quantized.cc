#include <algorithm>
#include <cmath>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/integer_product.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/quantized/expand_quantization.h"
#include "compiler/passes/quantized/passes.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// No sum of this many products of 8-bit differences overflows an int32.
constexpr int64_t kMaxDepth = INT32_MAX / (UINT8_MAX * UINT8_MAX);

/// A constant that varies only along its last axis, as a vector of `columns`.
std::optional<Tensor> asColumns(const Tensor& tensor, int64_t columns) {
  const Tensor distinct = tensor.withoutRepeats();
  if (distinct.count() == 1) return distinct.view({columns}, {0});
  if (distinct.count() != columns || distinct.shape().back() != columns) return {};
  return distinct.view({columns}, {distinct.strides().back()});
}

/// Empty unless each product is an ordinary float32.
std::optional<Tensor> scaled(const Tensor& scales, const Tensor& factors) {
  std::vector<double> numbers = scales.doubles();
  const std::vector<double> others = factors.doubles();
  for (size_t index = 0; index < numbers.size(); ++index) {
    numbers[index] *= others[index];
    if (numbers[index] != 0 && !std::isnormal(static_cast<float>(numbers[index]))) return {};
  }
  return Tensor::fromDoubles(Float32, scales.shape(), numbers);
}

Tensor repeated(double number, int64_t count) {
  return Tensor::fromDoubles(Float32, {count}, std::vector(count, number));
}

Value recognizeProduct(Builder& b, const Node& node, const Values& operands) {
  const auto* input = producedBy<Dequantize>(operands[0]);
  const auto* right = producedBy<QuantizedConstant>(operands[1]);
  if (right == nullptr || !isByteInteger(right->values.type()) || right->values.count() == 0 ||
      (input == nullptr && producedBy<DynamicSteps>(operands[0]) == nullptr)) {
    return {};
  }
  IntegerProduct op{.shape = node.result().shape(), .weights = right->values};
  const int64_t columns = op.weights.shape().back();
  const int64_t depth = op.weights.count() / columns;
  if (const auto* conv = node.as<Conv>()) {
    op.sliding = conv->sliding;
    op.groups = conv->groups;
  } else {
    if (operands[1].dim(-2) != depth) return {};
    const auto strides = std::span(op.weights.strides()).last(2);
    op.weights = op.weights.view({depth, columns}, {strides[0], strides[1]});
  }
  const std::optional<Tensor> zeros = asColumns(right->zeros, columns);
  const std::optional<Tensor> scales = asColumns(right->scales, columns);
  if (!zeros || !scales || depth > kMaxDepth) return {};
  op.weightZeros = *zeros;
  if (input != nullptr) op.input = input->quantization;
  op.scales = scaled(*scales, repeated(op.input.value_or(Quantization()).scale, columns));
  if (!op.scales) return {};
  if (node.result().element() == Float64) {
    if (std::ranges::count(op.scales->doubles(), 1) != columns) return {};
    op.scales.reset();
  }
  return cast(b, b.add(op, operands[0].producer()->operands), node.result().element());
}

/// `value` before the reshapes and transposes that led to it. With `keepsOrder` it is a vector,
/// and stays one.
Value beforeRearranging(Value value, bool keepsOrder = false) {
  while (producedBy<Reshape>(value) != nullptr || producedBy<Transpose>(value) != nullptr) {
    const Value source = value.producer()->operands[0];
    if (keepsOrder && source.rank() - std::ranges::count(source.shape(), Dim(1)) > 1) break;
    value = source;
  }
  return value;
}

bool isDynamicScaleOf(Value value, Value x) {
  value = beforeRearranging(value);
  return producedBy<DynamicQuantize>(value) != nullptr && value.position() == 1 &&
         beforeRearranging(value.producer()->operands[0]) == beforeRearranging(x);
}

/// Takes in a factor for each column: a constant, the dynamic scale of x, or their product.
bool absorbFactor(IntegerProduct& op, Value x, Value factor) {
  if (factor.count() != factor.dim(-1)) return false;
  factor = beforeRearranging(factor, true);
  const Node* product = appliedBy(factor, Function::Multiply);
  for (const Value part : product != nullptr ? product->operands : Values{factor}) {
    if (const Tensor* numbers = constantOf(part)) {
      const std::optional<Tensor> columns =
          asColumns(numbers->reshaped({numbers->count()}), op.weights.shape().back());
      if (!columns || !op.scales || (part.count() != factor.count() && part.count() != 1)) {
        return false;
      }
      op.scales = scaled(*op.scales, *columns);
    } else if (!op.input && !op.appliesDynamicScale && isDynamicScaleOf(part, x)) {
      op.appliesDynamicScale = true;
    } else {
      return false;
    }
  }
  return op.scales.has_value();
}

/// The step, if the product that is `operands[position]` can take it in.
Value absorbStep(Builder& b, const Elementwise& step, const Values& operands, size_t position) {
  const Value sums = operands[position];
  IntegerProduct op = *producedBy<IntegerProduct>(sums);
  const Value x = sums.producer()->operands[0];
  const int64_t columns = op.weights.shape().back();
  if (step.function == Function::Cast && step.element == Float32 && !op.scales) {
    op.scales = repeated(1, columns);
  } else if (step.function == Function::Add && !op.scales && !op.offsets) {
    const Tensor* offsets = constantOf(operands[1 - position]);
    if (offsets != nullptr) op.offsets = asColumns(*offsets, columns);
    if (!op.offsets) return {};
  } else if (step.function != Function::Multiply || !op.scales ||
             !absorbFactor(op, x, operands[1 - position])) {
    return {};
  }
  return addInPlaceOf(b, sums, op, {x});
}

Value recognize(Rewriter& rewriter, const Node& node) {
  Builder& b = rewriter.builder();
  const Values operands = rewriter.mapped(node.operands);
  if (node.as<MatMul>() != nullptr || node.as<Conv>() != nullptr) {
    return recognizeProduct(b, node, operands);
  }
  const auto* step = node.as<Elementwise>();
  if (step == nullptr) return {};
  // The exact sums were held as float64 only until here.
  const Node* widening = appliedBy(operands[0], Function::Cast);
  if (step->function == Function::Cast && step->element == Int32 && widening != nullptr &&
      operands[0].element() == Float64 && widening->operands[0].element() == Int32) {
    return widening->operands[0];
  }
  for (size_t position = 0; position < operands.size(); ++position) {
    if (producedBy<IntegerProduct>(operands[position]) != nullptr &&
        operands[position].shape() == node.result().shape() &&
        rewriter.uses().soleUser(node.operands[position]) == &node) {
      return absorbStep(b, *step, operands, position);
    }
  }
  return {};
}

}  // namespace

Graph recognizeQuantized(Graph graph) {
  if (!hasQuantizationSteps(graph)) return graph;
  graph = replaceResults(graph, recognize);
  return Rewriter::rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    return node.as<QuantizedConstant>() != nullptr && expandStep(rewriter, node);
  });
}

}  // namespace rlx::compiler
