#include "compiler/ir/ops/dense.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/integer_product.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

void requireFloat(Value x) {
  if (!isFloat(x.element()) || elementSize(x.element()) < 2) {
    fail("a window can't slide over {}", x.type().text());
  }
}

/// The shape of x with an output position for each place of the window.
Shape slide(TypeRule& rule, Value x, const Shape& kernel, const Sliding& sliding, bool ceilMode) {
  const size_t rank = kernel.size();
  if (rank < 1 || rank > cpu::kWindowAxes) {
    fail("windows of {} spatial axes are not supported, only of 1 to {}", rank, cpu::kWindowAxes);
  }
  if (x.shape().size() != rank + 2 || sliding.strides.size() != rank ||
      sliding.dilations.size() != rank || sliding.padBefore.size() != rank ||
      sliding.padAfter.size() != rank) {
    fail("the kernel, strides, dilations and pads don't all match an input of rank {}", x.rank());
  }
  Shape shape = x.shape();
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = sliding.strides[axis];
    const Dim before = sliding.padBefore[axis];
    const Dim after = sliding.padAfter[axis];
    if (stride < 1 || sliding.dilations[axis] < 1) fail("strides and dilations must be positive");
    rule.require(isLess(0, kernel[axis]), "a kernel's extent of {} is not positive",
                 {kernel[axis]});
    rule.require(both(isAtMost(0, before), isAtMost(0, after)),
                 "the pads {} and {} must not be negative", {before, after});
    const Dim reach = (kernel[axis] - 1) * sliding.dilations[axis] + 1;
    const Dim padded = before + shape[axis + 1] + after;
    const Dim room = padded - reach + (ceilMode ? stride - 1 : 0);
    rule.require(isAtMost(0, room), "a window that spans {} doesn't fit a padded extent of {}",
                 {reach, padded});
    Dim extent = floorDivide(room, stride) + 1;
    if (ceilMode) extent = extent - isAtMost(before + shape[axis + 1], (extent - 1) * stride);
    shape[axis + 1] = extent;
  }
  return shape;
}

bool poolsAsItIs(const Pool& op, Value x) {
  return isByteInteger(x.element()) && op.pooling == Pooling::Max && !op.locates;
}

void requireSameElement(Value x, Value y) {
  if (x.element() != y.element() || x.element() == ElementType::Bool) {
    fail("{} and {} can't be multiplied", x.type().text(), y.type().text());
  }
}

}  // namespace

void Epilogue::fields(Fields& field) const {
  if (clamps()) field("clamp", std::vector{lowest, highest});
  if (program) field("then", *program);
}

void Epilogue::check(TypeRule& rule, const Type& result) const {
  const size_t operands = rule.operands().size();
  if (operands <= kBias && !clamps() && !program) return;
  const size_t inputs = program ? program->inputs.size() - 1 : 0;
  const Value bias = rule.optionalOperand(kBias);
  const Value residual = rule.optionalOperand(kResidual);
  const bool isSound = computeTypeOf(result.element) == ElementType::Float32 &&
                       std::max(operands, kProgramInputs) == kProgramInputs + inputs &&
                       (!bias || bias.type() == Type{result.element, {result.shape.back()}}) &&
                       (!residual || residual.type() == result) &&
                       (!program || (isValid(*program) && program->outputs.size() == 1));
  if (!isSound) fail("an epilogue doesn't suit {}", result.text());
}

Types MatMul::infer(TypeRule& rule) const {
  const Value a = rule.operand(0);
  const Value b = rule.operand(1);
  // Only a graph for a device multiplies half types as they are.
  const bool isHalf = isFloat(a.element()) && elementSize(a.element()) == 2;
  if (!isHalf) TypeRule::requireElement(a, computeTypeOf(a.element()));
  TypeRule::requireElement(b, a.element());
  if (a.rank() < 2 || a.rank() != b.rank()) {
    fail("{} and {} are not matrices of one rank", a.type().text(), b.type().text());
  }
  rule.unify(a.dim(-1), b.dim(-2), "the inner extents of a matrix product");
  Type type{a.element(), rule.broadcast({a.shape().begin(), a.shape().end() - 2},
                                        {b.shape().begin(), b.shape().end() - 2})};
  type.shape.push_back(a.dim(-2));
  type.shape.push_back(b.dim(-1));
  epilogue.check(rule, type);
  return {type};
}

void MatMul::axes(Axes& axes) {
  if (axes.operandCount() > Epilogue::kBias) return;
  const int rows = axes.operand(0).rank() - 2;
  const int columns = rows + 1;
  axes.repeatAll();
  axes.keepLeading(0, rows + 1);
  axes.reduce(0, columns, 0);
  axes.keepLeading(1, rows);
  axes.reduce(1, rows, 0);
  axes.keep(1, columns, columns);
}

void Sliding::fields(Fields& field) const {
  field("strides", strides);
  field("dilations", dilations);
  field("before", padBefore);
  field("after", padAfter);
}

void Conv::fields(Fields& field) const {
  sliding.fields(field);
  field("groups", groups);
  epilogue.fields(field);
}

Types Conv::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  const Value weights = rule.operand(1);
  requireFloat(x);
  TypeRule::requireElement(weights, x.element());
  if (x.rank() < 3 || weights.rank() != x.rank()) {
    fail("weights of rank {} don't suit an input of rank {}", weights.rank(), x.rank());
  }
  if (groups < 1) fail("the number of groups must be positive");
  rule.unify(x.dim(-1), weights.dim(-2) * groups, "the channels of the input and the weights");
  rule.require(isEqual(modulo(weights.dim(-1), groups), 0),
               "{} output channels don't divide into {} groups", {weights.dim(-1), groups});
  const Shape kernel(weights.shape().begin(), weights.shape().end() - 2);
  Type type{x.element(), slide(rule, x, kernel, sliding, false)};
  type.shape.back() = weights.dim(-1);
  epilogue.check(rule, type);
  return {type};
}

Value Conv::simplify(Builder& b, const Values& operands, const Type& result) const {
  const auto* border = producedBy<Pad>(operands[0]);
  if (border == nullptr || operands.size() > Epilogue::kBias) return {};
  const Values& padded = operands[0].producer()->operands;
  const auto skipsEnds = [](const Shape& pads) { return pads.front() == 0 && pads.back() == 0; };
  if (splatOf(padded[1]) != 0 || !skipsEnds(border->before) || !skipsEnds(border->after)) return {};
  Conv merged = *this;
  for (int axis = 0; axis < sliding.rank(); ++axis) {
    merged.sliding.padBefore[axis] = sliding.padBefore[axis] + border->before[axis + 1];
    merged.sliding.padAfter[axis] = sliding.padAfter[axis] + border->after[axis + 1];
  }
  return reshape(b, b.add(merged, {padded[0], operands[1]}), result.shape);
}

void Pool::fields(Fields& field) const {
  static constexpr std::array<std::string_view, 4> kNames = {"max", "sum", "average",
                                                             "average_with_padding"};
  field("of", locates ? "argmax" : kNames.at(static_cast<size_t>(pooling)));
  field("kernel", kernel);
  sliding.fields(field);
  if (ceilMode) field("ceil", ceilMode);
}

Types Pool::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  if (!poolsAsItIs(*this, x)) requireFloat(x);
  return {{locates ? ElementType::Int64 : x.element(), slide(rule, x, kernel, sliding, ceilMode)}};
}

void Pool::axes(Axes& axes) {
  const int channels = axes.operand(0).rank() - 1;
  axes.keepLeading(0, 1);
  axes.keep(0, channels, channels);
}

const Epilogue* epilogueOf(const Node& node) {
  if (const auto* product = node.as<MatMul>()) return &product->epilogue;
  if (const auto* conv = node.as<Conv>()) return &conv->epilogue;
  if (const auto* integer = node.as<IntegerProduct>()) return &integer->epilogue;
  return nullptr;
}

Op withEpilogue(const Node& node, Epilogue epilogue) {
  if (const auto* integer = node.as<IntegerProduct>()) {
    IntegerProduct changed = *integer;
    changed.epilogue = std::move(epilogue);
    return changed;
  }
  if (const auto* conv = node.as<Conv>())
    return Conv{conv->sliding, conv->groups, std::move(epilogue)};
  return MatMul{std::move(epilogue)};
}

Value widened(Builder& b, Value x) {
  return cast(b, x, computeTypeOf(x.element()));
}

Value matMul(Builder& b, Value x, Value y) {
  requireSameElement(x, y);
  if (x.rank() == 0 || y.rank() == 0) fail("a matrix product takes no scalars");
  if (y.rank() == 1) return squeeze(b, matMul(b, x, unsqueeze(b, y, 1)), -1);
  if (x.rank() == 1) return squeeze(b, matMul(b, unsqueeze(b, x, 0), y), -2);
  const int rank = std::max(x.rank(), y.rank());
  const Values operands = {withRank(b, widened(b, x), rank), withRank(b, widened(b, y), rank)};
  return cast(b, b.add(MatMul{}, operands), x.element());
}

Value convolve(Builder& b, Value x, Value weights, Sliding sliding, int64_t groups) {
  requireSameElement(x, weights);
  const Values operands = {widened(b, x), widened(b, weights)};
  return cast(b, b.add(Conv{std::move(sliding), groups}, operands), x.element());
}

Value pool(Builder& b, Value x, const Pool& op) {
  if (poolsAsItIs(op, x)) return b.add(op, {x});
  // Float32 holds every value of the narrower types, integers too.
  const Value wide = elementSize(x.element()) <= 2 ? cast(b, x, ElementType::Float32) : x;
  const Value result = b.add(op, {wide});
  return op.locates ? result : cast(b, result, x.element());
}

}  // namespace rlx::compiler
