#include "compiler/ir/ops/elementwise_dims.h"

#include <algorithm>
#include <limits>

#include "compiler/error.h"
#include "compiler/ir/dims/formulas.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

std::optional<Dim> applyToBools(Function function, const Shape& x) {
  switch (function) {
    case Function::And: return both(x[0], x[1]);
    case Function::Or: return either(x[0], x[1]);
    case Function::Xor: return negation(isEqual(x[0], x[1]));
    case Function::Not: return negation(x[0]);
    case Function::Cast: return negation(isEqual(x[0], 0));
    default: return {};
  }
}

std::optional<Dim> applyToElement(const Elementwise& op, const Shape& x) {
  if (op.element == ElementType::Bool) {
    if (const std::optional<Dim> result = applyToBools(op.function, x)) return result;
  }
  switch (op.function) {
    case Function::Cast: return x[0];
    case Function::Select: return select(x[0], x[1], x[2]);
    case Function::Add: return x[0] + x[1];
    case Function::Subtract: return x[0] - x[1];
    case Function::Multiply: return x[0] * x[1];
    case Function::Divide: return truncatingDivide(x[0], x[1]);
    case Function::Remainder: return x[0] - truncatingDivide(x[0], x[1]) * x[1];
    case Function::Modulo: return modulo(x[0], x[1]);
    case Function::Min: return minOf(x[0], x[1]);
    case Function::Max: return maxOf(x[0], x[1]);
    case Function::Negate: return -x[0];
    case Function::Abs: return maxOf(x[0], -x[0]);
    case Function::Equal: return isEqual(x[0], x[1]);
    case Function::Less: return isLess(x[0], x[1]);
    case Function::LessOrEqual: return isAtMost(x[0], x[1]);
    default: return {};
  }
}

/// Whether the graph's own arithmetic, which wraps, must compute this element.
bool needsTensors(const Elementwise& op, Dim value) {
  if (isUnwieldy(value)) return true;
  if (op.element == ElementType::Int32) return mayWrap(value, 32);
  const bool grows = op.function == Function::Add || op.function == Function::Subtract ||
                     op.function == Function::Multiply;
  return grows && mayWrap(value, 64);
}

/// A remainder is simplified as if its dividend had no limit, which hides an overflow. Sizes that
/// are large enough for one fail the run.
void requireExactDividend(Builder& b, Dim dividend) {
  const Range range = dividend.range();
  if (dividend.isConstant() || (range.lower > kNoLowerBound && range.upper < kNoUpperBound)) return;
  b.require(isLess(dividend, kNoUpperBound), "the size {} overflows 64 bits", {dividend});
}

}  // namespace

Dim fitsInt32(Dim value) {
  using Limits = std::numeric_limits<int32_t>;
  return both(isAtMost(Limits::min(), value), isAtMost(value, Limits::max()));
}

Value applyToDims(Builder& b, const Elementwise& op, const Values& operands, const Type& result) {
  const bool isInt32 = op.element == ElementType::Int32;
  if (!isInt32 && op.element != ElementType::Int64 && op.element != ElementType::Bool) return {};
  if (std::ranges::none_of(operands, producedBy<DimValues>)) return {};
  std::vector<Shape> columns;
  for (const Value operand : operands) {
    std::optional<Shape> dims = knownDims(operand);
    if (dims) dims = knownDims(broadcastTo(b, operand, result.shape));
    if (!dims) return {};
    columns.push_back(*dims);
  }

  Shape values;
  try {
    for (size_t index = 0; index < columns.front().size(); ++index) {
      Shape arguments;
      for (const Shape& column : columns) arguments.push_back(column[index]);
      const std::optional<Dim> value = applyToElement(op, arguments);
      if (!value || needsTensors(op, *value) || (isInt32 && fitsInt32(*value) == 0)) return {};
      values.push_back(*value);
    }
  } catch (const CompileError&) {
    // An overflow or a division by zero has a meaning in the graph's own types, at run time.
    return {};
  }
  for (const Dim value : values) {
    if (isInt32) b.require(fitsInt32(value), "the size {} doesn't fit int32", {value});
  }
  if (op.function == Function::Modulo || op.function == Function::Remainder) {
    for (const Dim dividend : columns.front()) requireExactDividend(b, dividend);
  }
  return dimValues(b, values, *constantsOf(result.shape), op.element);
}

}  // namespace rlx::compiler
