#include "compiler/ir/fold.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/ops/constants.h"

namespace rlx::compiler {
namespace {

/// A result up to this size is always folded. A larger one must not outgrow its operands: a plan
/// should not store what a run computes faster than it can be read.
constexpr int64_t kSmallElements = int64_t{1} << 18;
constexpr int64_t kMaxGrowth = 2;

bool hasConstantAttributes(const Op& op) {
  const Shape defined = op.definedSymbols();
  const Fields fields = op.fields(Fields::Purpose::FindDims);
  return std::ranges::all_of(
      fields.dims(), [&](Dim dim) { return std::ranges::find(defined, dim) != defined.end(); });
}

std::optional<Values> foldConstants(Builder& b, const Op& op, const Values& operands,
                                    const Types& results) {
  std::vector<std::optional<Tensor>> tensors;
  int64_t storedElements = 0;
  int64_t largest = 0;
  for (const Value operand : operands) {
    const Tensor* tensor = constantOf(operand);
    tensors.push_back(tensor != nullptr ? std::optional(*tensor) : std::nullopt);
    if (tensor == nullptr) continue;
    storedElements += tensor->withoutRepeats().count();
    largest = std::max(largest, tensor->count());
  }
  for (const Type& type : results) {
    const Dim count = product(type.shape);
    if (count.isConstant()) largest = std::max(largest, count.constant());
  }
  if (largest > std::max(kSmallElements, kMaxGrowth * storedElements)) return {};

  const std::optional<std::vector<Tensor>> evaluated =
      b.graph().evaluator()(op, tensors, b.graph().dims());
  if (!evaluated) return {};
  Values values;
  for (const Tensor& tensor : *evaluated) values.push_back(constant(b, tensor));
  return values;
}

/// Follows Dims through a primitive that only moves them, by moving their positions instead.
std::optional<Values> foldMovedDims(Builder& b, const Op& op, const Values& operands,
                                    const Type& result) {
  const Dim count = product(result.shape);
  if (!count.isConstant() || count.constant() > kMaxDimValues) return {};
  const Axes axes = op.axes(operands);
  Shape moved;
  std::vector<std::optional<Tensor>> tensors;
  for (size_t index = 0; index < operands.size(); ++index) {
    const Value operand = operands[index];
    if (!operand) {
      tensors.emplace_back();
    } else if (!axes.of(index).isMoved) {
      if (constantOf(operand) == nullptr) return {};
      tensors.emplace_back(*constantOf(operand));
    } else if (const std::optional<Shape> dims = knownDims(operand)) {
      std::vector<int64_t> positions(dims->size());
      std::iota(positions.begin(), positions.end(), std::ssize(moved));
      moved.insert(moved.end(), dims->begin(), dims->end());
      tensors.emplace_back(
          Tensor::fromIntegers(ElementType::Int64, *constantsOf(operand.shape()), positions));
    } else {
      return {};
    }
  }
  const std::optional<std::vector<Tensor>> positions =
      b.graph().evaluator()(op, tensors, b.graph().dims());
  if (!positions) return {};
  Shape dims;
  for (const int64_t position : positions->front().integers()) dims.push_back(moved[position]);
  return Values{dimValues(b, dims, positions->front().shape(), result.element)};
}

}  // namespace

std::optional<Values> fold(Builder& b, const Op& op, const Values& operands, const Types& results) {
  if (operands.empty()) return {};
  bool hasDims = false;
  for (const Value operand : operands) {
    if (producedBy<DimValues>(operand) != nullptr) {
      hasDims = true;
    } else if (operand && constantOf(operand) == nullptr) {
      return {};
    }
  }
  if (!hasConstantAttributes(op)) return {};
  if (!hasDims) return foldConstants(b, op, operands, results);
  if (results.size() != 1) return {};
  return foldMovedDims(b, op, operands, results.front());
}

}  // namespace rlx::compiler
