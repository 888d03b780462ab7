#include "compiler/stablehlo/operations/products.h"

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/compose/einsum.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/stablehlo/operations/shape.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

/// The roles of one operand's axes.
struct Factor {
  Factor(Value value, std::vector<int> batchAxes, std::vector<int> summedAxes)
      : value(value),
        batch(std::move(batchAxes)),
        summed(std::move(summedAxes)),
        free(otherAxes(value.rank(), batch, summed)) {}

  Shape extents(const std::vector<int>& axes) const { return permute(value.shape(), axes); }
  bool endsWithSummed() const { return std::ranges::count(summed, value.rank() - 1) > 0; }

  Value value;
  std::vector<int> batch;
  std::vector<int> summed;
  std::vector<int> free;
};

Shape extended(Shape shape, const Shape& more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

/// Gives [batch..., left's free axes..., right's free axes...]. A batch extent of `right` may be 1.
Value contract(Builder& b, const Factor& left, const Factor& right) {
  const Shape batch = left.extents(left.batch);
  const Shape rows = left.extents(left.free);
  const Shape columns = right.extents(right.free);
  const Value x = permuted(b, left.value, joined(left.batch, left.free, left.summed));
  const Value y = permuted(b, right.value, joined(right.batch, right.summed, right.free));
  const Shape shape = extended(extended(batch, rows), columns);
  if (left.summed.empty()) {
    const Shape ofLeft = extended(extended(batch, rows), Shape(columns.size(), 1));
    const Shape ofRight =
        extended(extended(right.extents(right.batch), Shape(rows.size(), 1)), columns);
    return multiply(b, reshape(b, x, ofLeft), reshape(b, y, ofRight));
  }
  const Dim depth = product(left.extents(left.summed));
  // A layer's leading axes stay as they are, so that its bias and residual need no reshape.
  const Shape leading = batch.empty() && !rows.empty() ? rows : extended(batch, {product(rows)});
  return reshape(
      b,
      matMul(b, reshape(b, x, extended(leading, {depth})),
             reshape(b, y, extended(right.extents(right.batch), {depth, product(columns)}))),
      shape);
}

/// Grouped attention has two kinds of rows: queries, and the heads that share keys. The shorter
/// kind becomes a batch axis along which the other operand is repeated, as in ONNX.
Value contractInGroups(Builder& b, const Factor& left, const Factor& right) {
  const Shape rows = left.extents(left.free);
  if (left.batch.empty() || left.summed.empty() || rows.size() != 2 || rows[0] == 1 ||
      rows[1] == 1 || right.free.size() != 1) {
    return contract(b, left, right);
  }
  const bool groupsAreLast = rows[1].range().upper < rows[0].range().upper;
  const int groups = left.free[groupsAreLast ? 1 : 0];
  const Value repeated = unsqueeze(b, right.value, -1);
  const Value result =
      contract(b, {left.value, joined(left.batch, {groups}), left.summed},
               {repeated, joined(right.batch, {right.value.rank()}), right.summed});
  return groupsAreLast ? moveAxis(b, result, -3, -2) : result;
}

Value generalProduct(Builder& b, const Factor& left, const Factor& right) {
  if (left.batch.size() != right.batch.size() || left.summed.size() != right.summed.size()) {
    fail("its operands must have as many batching and contracting axes as each other");
  }
  const Shape first = left.extents(joined(left.batch, left.summed));
  const Shape second = right.extents(joined(right.batch, right.summed));
  for (size_t index = 0; index < first.size(); ++index) {
    b.require(isEqual(first[index], second[index]), "it pairs axes of extents {} and {}",
              {first[index], second[index]});
  }
  if (left.endsWithSummed() || !right.endsWithSummed() || right.free.empty()) {
    return contractInGroups(b, left, right);
  }
  // Both would be transposed, as JAX's einsum leaves attention's weights and values.
  const auto batch = static_cast<int>(left.batch.size());
  const int middle = batch + static_cast<int>(right.free.size());
  const Value swapped = contractInGroups(b, right, left);
  return permuted(
      b, swapped,
      joined(axisRange(0, batch), axisRange(middle, swapped.rank()), axisRange(batch, middle)));
}

Array importDotGeneral(const Call& call, Builder& b) {
  return bilinear(call, b, [&](Value x, Value y) {
    return generalProduct(b,
                          {x, call.axes("lhs_batching_dimensions", x.rank()),
                           call.axes("lhs_contracting_dimensions", x.rank())},
                          {y, call.axes("rhs_batching_dimensions", y.rank()),
                           call.axes("rhs_contracting_dimensions", y.rank())});
  });
}

Array importDot(const Call& call, Builder& b) {
  return bilinear(call, b, [&](Value x, Value y) {
    if (x.rank() == 0 || y.rank() == 0) fail("it takes vectors and matrices");
    return generalProduct(b, {x, {}, {x.rank() - 1}}, {y, {}, {0}});
  });
}

Array importEinsum(const Call& call, Builder& b) {
  const std::string equation(call.word("einsum_config"));
  if (call.operandCount() == 1) {
    return eachPart(call.operand(0), [&](Value x) { return einsum(b, equation, {x}); });
  }
  return bilinear(call, b, [&](Value x, Value y) { return einsum(b, equation, {x, y}); });
}

}  // namespace

Array bilinear(const Call& call, Builder& b, const std::function<Value(Value, Value)>& product) {
  const TensorType& result = call.resultType();
  ElementType element = result.element == ElementType::Bool ? ElementType::Float32 : result.element;
  for (const size_t index : {0, 1}) {
    const ElementType own = call.operand(index).element();
    if (isFloat(own) && (!isFloat(element) || elementSize(own) > elementSize(element)))
      element = own;
  }
  const auto widen = [&](Value part) { return cast(b, part, element); };
  const Array x = eachPart(call.operand(0), widen);
  const Array y = eachPart(call.operand(1), widen);
  Array sum = eachPart(y, [&](Value part) { return product(x.real, part); });
  if (x.isComplex()) {
    const Array turned = eachPart(y, [&](Value part) { return product(x.imaginary, part); });
    sum = y.isComplex()
              ? Array(subtract(b, sum.real, turned.imaginary), add(b, sum.imaginary, turned.real))
              : Array(sum.real, turned.real);
  }
  return converted(b, sum, result.element, result.isComplex);
}

OperationTable productOperations() {
  return {
      {"stablehlo.dot", importDot},
      {"stablehlo.dot_general", importDotGeneral},
      {"stablehlo.einsum", importEinsum},
      {"stablehlo.unary_einsum", importEinsum},
  };
}

}  // namespace rlx::compiler::stablehlo
