#include "compiler/ir/float16.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/random.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/tensor_values.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// The float32 constant that a float16 value is a cast of, or null.
Value unroundedConstant(Value value) {
  const Node* narrowing = appliedBy(value, Function::Cast);
  if (narrowing == nullptr || value.element() != Float16) return {};
  const Value source = narrowing->operand(0);
  return source.element() == Float32 && constantOf(source) != nullptr ? source : Value();
}

}  // namespace

// Only the float8 types saturate, so for float16 this function is free to mark the cast.
Value roundedCast(Builder& b, Value x, ElementType element) {
  if (element != Float16) return cast(b, x, element);
  return b.add(Elementwise{Function::SaturatingCast, Float16}, {x});
}

bool isRoundedCast(const Op& op) {
  const auto* step = op.as<Elementwise>();
  return step != nullptr && step->function == Function::SaturatingCast && step->element == Float16;
}

bool hasFloat16(const Values& values) {
  return std::ranges::any_of(values,
                             [](Value value) { return value && value.element() == Float16; });
}

bool readsBits(const Op& op) {
  return op.as<Bitcast>() != nullptr || op.effect() == Effect::Observable;
}

bool isExactOnFloat16(const Op& op, const Values& operands) {
  if (const auto* step = op.as<Elementwise>()) {
    const bool converts = traitsOf(step->function).signature == Signature::Convert;
    return converts ? step->element != Float16 : step->function == Function::Select;
  }
  return op.axes(operands).of(0).isMoved || op.as<Reshape>() != nullptr ||
         op.as<TopK>() != nullptr || op.as<ArgReduce>() != nullptr ||
         op.as<Histogram>() != nullptr || op.as<Sample>() != nullptr;
}

Op inFloat32(const Op& op) {
  if (const auto* step = op.as<Elementwise>(); step != nullptr && step->element == Float16) {
    return Elementwise{step->function, Float32};
  }
  if (const auto* sum = op.as<Reduce>(); sum != nullptr && sum->element == Float16) {
    return Reduce{sum->reduction, sum->reducedAxes, Float32};
  }
  return op;
}

std::optional<Values> foldInFloat32(Builder& b, const Op& op, const Values& operands,
                                    const Types& results) {
  if (!hasFloat16(operands) || readsBits(op)) return {};
  bool rounds = !isExactOnFloat16(op, operands);
  for (const Value operand : operands) {
    if (!operand || constantOf(operand) != nullptr) continue;
    if (!unroundedConstant(operand)) return {};
    rounds = true;
  }
  const auto isFixed = [](const Type& type) { return constantsOf(type.shape).has_value(); };
  if (!rounds || !std::ranges::all_of(results, isFixed)) return {};

  Values wide = operands;
  for (Value& operand : wide) {
    if (!operand || operand.element() != Float16) continue;
    const Value unrounded = unroundedConstant(operand);
    operand = unrounded ? unrounded : cast(b, operand, Float32);
  }
  Values values = b.addNode(inFloat32(op), wide);
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = cast(b, values[index], results[index].element);
  }
  return values;
}

bool isInexactCast(const Op& op, const Values& operands) {
  const auto* step = op.as<Elementwise>();
  if (step == nullptr || step->function != Function::Cast || step->element != Float16) return false;
  const Tensor* tensor = constantOf(operands[0]);
  return tensor != nullptr && tensor->type() == Float32 && !isExactInFloat16(*tensor);
}

}  // namespace rlx::compiler
